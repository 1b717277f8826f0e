//! What limiters, quotas and duplicate guards have in common: a name, a store and some meters.

use std::borrow::Cow;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::key::KeySpace;
use crate::lease::Leases;
use crate::loader::Loader;
use crate::meter::PolicyMeter;
use crate::settings::Settings;
use crate::telemetry::Telemetry;
use crate::terms::Terms;
use crate::{Clock, OnFailure, Rate, Result, Store, SystemClock, UnixMillis, local};

/// A service has a few plans, or one for each tenant, and then keeping more would not help.
const KEPT_PLANS: usize = 8;

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) settings: Settings,
    pub(crate) store: Store,
    /// Whether the store answers at once.
    pub(crate) is_in_memory: bool,
    /// What stands in for the store under [`OnFailure::Local`].
    pub(crate) local: Option<Store>,
    pub(crate) keys: KeySpace,
    pub(crate) terms: Arc<Terms>,
    /// The terms of the first plans that calls have named.
    plans: [OnceLock<Arc<Terms>>; KEPT_PLANS],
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
            terms: Terms::new(meters).into(),
            plans: Default::default(),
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

    /// Its terms for a subject on `plan`.
    pub(crate) fn under(&self, plan: &[Rate]) -> Result<Cow<'_, Arc<Terms>>> {
        let mut kept = self.plans.iter().map_while(OnceLock::get);
        if let Some(terms) = kept.find(|terms| terms.plan.as_deref() == Some(plan)) {
            return Ok(Cow::Borrowed(terms));
        }
        let now = self.guess_time();
        let terms = Arc::new(self.terms.under(plan, &self.settings, &self.keys, now)?);
        if let Some(free) = self.plans.iter().find(|place| place.get().is_none()) {
            free.get_or_init(|| terms.clone());
        }
        Ok(Cow::Owned(terms))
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
