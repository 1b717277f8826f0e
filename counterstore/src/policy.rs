//! What limiters, quotas and duplicate guards have in common: a name, a store and some meters.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use counterstore_core::bounds::{MAX_OPS, MAX_TTL};
use counterstore_core::driver::ttl_millis;
use smol_str::SmolStr;

use crate::key::KeySpace;
use crate::lease::Leases;
use crate::loader::Loader;
use crate::meter::PolicyMeter;
use crate::telemetry::Telemetry;
use crate::{
    Clock, OnFailure, Rate, Result, Store, SystemClock, TimeZone, UnixMillis, invalid, local,
};

/// A peek makes two charges on each meter.
pub(crate) const MAX_METERS: usize = MAX_OPS / 2;

/// Which of the three a policy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Limiter,
    Quota,
    Guard,
}

/// The choices that the builders offer.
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

    fn check(&self) -> Result<()> {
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

/// What a subject is held to: a policy's meters, or what a call's plan and zone make of them.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub(crate) meters: Vec<PolicyMeter>,
    /// The rates that a decision shows if there are no meters.
    pub(crate) uncounted: Box<[Option<Rate>]>,
    /// Whether a rate is `at once`.
    pub(crate) gives_places: bool,
    pub(crate) has_plan: bool,
    pub(crate) zone: Option<TimeZone>,
}

impl Terms {
    pub(crate) fn new(meters: Vec<PolicyMeter>) -> Self {
        Self {
            gives_places: meters.iter().any(PolicyMeter::gives_a_place),
            meters,
            ..Self::default()
        }
    }

    pub(crate) fn uncounted(rates: Box<[Option<Rate>]>, zone: Option<TimeZone>) -> Self {
        Self {
            uncounted: rates,
            has_plan: true,
            zone,
            ..Self::default()
        }
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) settings: Settings,
    pub(crate) store: Store,
    /// Whether the store answers at once.
    pub(crate) is_in_memory: bool,
    /// What stands in for the store under [`OnFailure::Local`].
    pub(crate) local: Option<Store>,
    pub(crate) keys: KeySpace,
    pub(crate) terms: Terms,
    pub(crate) loader: Option<Loader>,
    pub(crate) leases: Arc<Leases>,
    pub(crate) telemetry: Telemetry,
    /// How far the store's clock was ahead of ours when we last named the wrong window.
    skew: AtomicI64,
}

impl Policy {
    pub(crate) fn new(settings: Settings, store: Store, meters: Vec<PolicyMeter>) -> Result<Self> {
        settings.check()?;
        let local = (settings.on_failure == OnFailure::Local).then(|| local::open_for(&store));
        Ok(Self {
            is_in_memory: store.as_sync().is_some(),
            local: local.transpose()?,
            store,
            keys: settings.keys()?,
            terms: Terms::new(meters),
            loader: None,
            leases: Leases::new(settings.lease),
            telemetry: Telemetry::new(settings.observe_only),
            skew: AtomicI64::new(0),
            settings,
        })
    }

    pub(crate) fn with_rates(settings: Settings, store: Store, rates: &[Rate]) -> Result<Self> {
        let meters = settings.meters(rates)?;
        Self::new(settings, store, meters)
    }

    #[inline]
    pub(crate) fn meters(&self) -> &[PolicyMeter] {
        &self.terms.meters
    }

    /// Our best guess of the store's time. A wrong one costs another round trip, and never a
    /// wrong answer.
    pub(crate) fn guess_time(&self) -> UnixMillis {
        SystemClock.now() + self.skew.load(Ordering::Relaxed)
    }

    pub(crate) fn learn_time(&self, store_now: UnixMillis) {
        let skew = store_now - SystemClock.now();
        self.skew.store(skew, Ordering::Relaxed);
    }
}
