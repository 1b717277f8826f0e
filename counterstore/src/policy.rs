//! What limiters, quotas and duplicate guards have in common: a name, a store and some meters.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use counterstore_core::bounds::{MAX_OPS, MAX_TTL};
use counterstore_core::{List, Op, Outcome};

use crate::key::KeySpace;
use crate::meter::PolicyMeter;
use crate::quota::Loader;
use crate::telemetry::Telemetry;
use crate::{Clock, Rate, Result, Store, SystemClock, TimeZone, UnixMillis, invalid};

/// A peek takes two operations for each meter.
pub(crate) const MAX_METERS: usize = MAX_OPS / 2;

/// What a call gets when the store is unavailable, full or corrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    /// The error.
    #[default]
    Error,
    /// An allowed [`Decision`](crate::Decision) that carries the error as its
    /// [`store_failure`](crate::Decision::store_failure). It is logged and counted.
    Allow,
}

/// The choices that every builder offers.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) zone: Option<TimeZone>,
    pub(crate) on_failure: OnFailure,
    pub(crate) id_ttl: Duration,
}

impl Settings {
    pub(crate) fn new(name: &str) -> Self {
        let id_ttl = Duration::from_secs(3600);
        Self {
            name: name.into(),
            zone: None,
            on_failure: OnFailure::Error,
            id_ttl,
        }
    }

    /// A meter for each of `rates`.
    pub(crate) fn meters(&self, rates: &[Rate]) -> Result<Vec<PolicyMeter>> {
        if !(1..=MAX_METERS).contains(&rates.len()) {
            return Err(invalid(format!(
                "a limiter needs from 1 to {MAX_METERS} rates"
            )));
        }
        let mut meters = Vec::new();
        for (index, rate) in rates.iter().enumerate() {
            if let Some(twin) = rates[..index]
                .iter()
                .find(|other| other.shares_meter_with(rate))
            {
                return Err(invalid(format!(
                    "the rates `{twin}` and `{rate}` count the same thing; keep one of them"
                )));
            }
            meters.push(PolicyMeter::for_rate(*rate, self.zone.as_ref())?);
        }
        Ok(meters)
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) name: Arc<str>,
    pub(crate) store: Store,
    pub(crate) keys: KeySpace,
    pub(crate) meters: Box<[PolicyMeter]>,
    pub(crate) loader: Option<Loader>,
    pub(crate) on_failure: OnFailure,
    pub(crate) id_ttl: Duration,
    pub(crate) telemetry: Telemetry,
    /// How far the store's clock was ahead of ours when we last named the wrong window.
    skew: AtomicI64,
}

impl Policy {
    pub(crate) fn new(
        feature: &str,
        settings: Settings,
        store: Store,
        mut meters: Vec<PolicyMeter>,
    ) -> Result<Self> {
        if settings.id_ttl.is_zero() || settings.id_ttl > MAX_TTL {
            return Err(invalid("operation ids must be kept from 1 ms to 100 years"));
        }
        let keys = KeySpace::new(feature, &settings.name)?;
        if let Some(store) = store.as_sync() {
            for meter in &mut meters {
                meter.pattern = store.pattern(keys.start(), &meter.key_ending);
            }
        }
        Ok(Self {
            keys,
            name: settings.name.into(),
            store,
            meters: meters.into(),
            loader: None,
            on_failure: settings.on_failure,
            id_ttl: settings.id_ttl,
            telemetry: Telemetry::default(),
            skew: AtomicI64::new(0),
        })
    }

    pub(crate) fn with_rates(
        feature: &str,
        settings: Settings,
        store: Store,
        rates: &[Rate],
    ) -> Result<Self> {
        let meters = settings.meters(rates)?;
        Self::new(feature, settings, store, meters)
    }

    /// Deletes the subject's meters, and says whether it had any.
    pub(crate) async fn reset(&self, subject: &str) -> Result<bool> {
        let keys = self
            .meters
            .iter()
            .map(|meter| self.keys.key(subject, &meter.key_ending));
        let keys: Vec<_> = keys.collect();
        let ops: Vec<_> = keys.iter().map(|key| Op::Delete { key }).collect();
        let reply = self.store.apply(List::new(&ops)?).await?;
        Ok(reply.outcomes.contains(&Outcome::Deleted(true)))
    }

    /// Moves the calendar windows to our best guess of the store's time. A wrong guess costs
    /// another round trip, and never a wrong answer.
    pub(crate) fn guess_windows(&self) {
        for meter in self.meters.iter().filter(|meter| meter.follows_calendar()) {
            meter.move_window(SystemClock.now() + self.skew.load(Ordering::Relaxed));
        }
    }

    pub(crate) fn learn_time(&self, store_now: UnixMillis) {
        self.skew
            .store(store_now - SystemClock.now(), Ordering::Relaxed);
    }
}
