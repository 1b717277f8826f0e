//! The choices that the builders offer, and their checks.

use std::time::Duration;

use counterstore_core::bounds::{MAX_OPS, MAX_TTL};
use counterstore_core::driver::ttl_millis;
use smol_str::SmolStr;

use crate::key::KeySpace;
use crate::meter::PolicyMeter;
use crate::{OnFailure, Rate, Result, TimeZone, invalid};

/// A peek makes two charges on each meter.
pub(crate) const MAX_METERS: usize = MAX_OPS / 2;

/// Which of the three a policy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Limiter,
    Quota,
    Guard,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) kind: Kind,
    pub(crate) name: SmolStr,
    pub(crate) zone: Option<TimeZone>,
    pub(crate) on_failure: OnFailure,
    pub(crate) instances: u32,
    pub(crate) id_ttl: Duration,
    pub(crate) receipt_ttl: Duration,
    pub(crate) lease: Duration,
    pub(crate) observe_only: bool,
}

impl Settings {
    pub(crate) fn new(kind: Kind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
            zone: None,
            on_failure: OnFailure::Error,
            instances: 1,
            id_ttl: Duration::from_secs(3600),
            receipt_ttl: Duration::from_secs(86_400),
            lease: Duration::from_secs(30),
            observe_only: false,
        }
    }

    pub(crate) fn keys(&self) -> Result<KeySpace> {
        let feature = match self.kind {
            Kind::Limiter => "m1",
            Kind::Quota => "q1",
            Kind::Guard => "d1",
        };
        KeySpace::new(feature, &self.name)
    }

    /// A meter for each of `rates`.
    pub(crate) fn meters(&self, rates: &[Rate]) -> Result<Vec<PolicyMeter>> {
        if !(1..=MAX_METERS).contains(&rates.len()) {
            return Err(invalid(format!(
                "a limiter needs from 1 to {MAX_METERS} rates"
            )));
        }
        self.check()?;
        check_distinct(rates)?;
        let keys = self.keys()?;
        rates.iter().map(|rate| self.meter(&keys, *rate)).collect()
    }

    pub(crate) fn meter(&self, keys: &KeySpace, rate: Rate) -> Result<PolicyMeter> {
        PolicyMeter::for_rate(keys, rate, self.zone.as_ref(), self.lease_ms())
    }

    pub(crate) fn lease_ms(&self) -> u64 {
        ttl_millis(self.lease).cast_unsigned()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let lengths = [
            ("id_ttl", self.id_ttl),
            ("receipt_ttl", self.receipt_ttl),
            ("lease", self.lease),
        ];
        for (setting, length) in lengths {
            if length.is_zero() || length > MAX_TTL {
                return Err(invalid(format!("{setting} must be from 1 ms to 100 years")));
            }
        }
        if self.instances == 0 {
            return Err(invalid("instances must be at least 1"));
        }
        if (self.kind, self.on_failure) == (Kind::Quota, OnFailure::Local) {
            return Err(invalid(
                "a prepaid quota is never decided locally; choose OnFailure::Error or Allow",
            ));
        }
        Ok(())
    }
}

pub(crate) fn check_distinct(rates: &[Rate]) -> Result<()> {
    for (index, rate) in rates.iter().enumerate() {
        let mut earlier = rates[..index].iter();
        if let Some(twin) = earlier.find(|other| other.shares_meter_with(rate)) {
            return Err(invalid(format!(
                "the rates `{twin}` and `{rate}` count the same thing; keep one of them"
            )));
        }
    }
    Ok(())
}

pub(crate) fn check_size(rates: usize) -> Result<()> {
    match rates {
        ..=MAX_METERS => Ok(()),
        _ => Err(invalid(format!(
            "a call may have at most {MAX_METERS} rates"
        ))),
    }
}
