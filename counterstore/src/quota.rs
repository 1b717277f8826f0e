//! Prepaid quotas.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::Grant;
use counterstore_core::charges::Subject;
use futures_util::{FutureExt, TryFutureExt};

use crate::calendar::Calendar;
use crate::call::Part;
use crate::loader::{self, Loader};
use crate::meter::PolicyMeter;
use crate::policy::Policy;
use crate::settings::{Kind, Settings};
use crate::usage::Usage;
use crate::{Allowance, Call, Decision, OnFailure, Period, Result, Store, TimeZone, Unit};

/// A balance that is deducted before the work. By default it ends at local midnight.
///
/// The application's database says what each subject is granted. The quota asks it once for each
/// subject and period, through a loader, and from then on a charge is one store call. Concurrent
/// misses in a process share one load; across processes one load wins.
///
/// ```
/// use counterstore::{Allowance, Quota, TimeZone};
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let store = counterstore::open("memory://").await?;
/// let quota = Quota::builder("sms").time_zone(TimeZone::UTC).build(store, |_user, _period| async {
///     // Read the user's plan, and what the period has used of it, from your database.
///     Ok::<_, std::io::Error>(Allowance::new(100).used(30))
/// })?;
///
/// assert_eq!(quota.call("alice").cost(20).take().await?.remaining(), 50);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Quota(Arc<Policy>);

impl Quota {
    /// Starts a quota called `name`, which is up to 128 bytes of any text.
    pub fn builder(name: &str) -> QuotaBuilder {
        let load_timeout = Duration::from_secs(30);
        QuotaBuilder {
            settings: Settings::new(Kind::Quota, name),
            unit: Some(Unit::Day),
            load_timeout,
        }
    }

    /// Deducts 1 from the balance of `subject`, if it has that much.
    pub async fn take(&self, subject: &str) -> Result<Decision> {
        self.call(subject).take().await
    }

    /// Starts a call for `subject`, to weigh, join, peek at or reserve.
    pub fn call<'a>(&'a self, subject: impl Into<Cow<'a, str>>) -> Call<'a> {
        Call::new(Part::new(&self.0, Subject::new(subject)))
    }

    /// Makes the next call load the allowance again. Call it after a top-up is committed.
    ///
    /// A load that began earlier cannot store what it read. The period's spending is kept, also
    /// the part that the database has not recorded yet.
    pub async fn invalidate(&self, subject: &str) -> Result<()> {
        let key = self.0.meters()[0].pattern.key(&Subject::new(subject));
        loader::grant(&self.0.store, &key, Grant::Invalidate).await?;
        if let Some(loader) = &self.0.loader {
            loader.abandon(subject);
        }
        Ok(())
    }

    /// Forgets the spending too, and says whether anything was stored. Call it when a new term
    /// starts early: the next load's [`used`](Allowance::used) counts again, and receipts lapse.
    pub async fn reset(&self, subject: &str) -> Result<bool> {
        self.call(subject).reset().await
    }

    /// Starts a look at the balances that are loaded. It loads none.
    pub fn usage(&self) -> Usage<'_> {
        Usage::new(&self.0)
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.settings.name
    }
}

/// The settings of a [`Quota`].
#[derive(Debug)]
#[must_use]
pub struct QuotaBuilder {
    settings: Settings,
    /// `None` for a wallet.
    unit: Option<Unit>,
    load_timeout: Duration,
}

impl QuotaBuilder {
    /// Sets the zone whose midnight ends a balance. Periods of a day or more need one.
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.settings.zone = Some(zone);
        self
    }

    /// Sets how long a balance lasts. By default it is the calendar day.
    pub fn period(mut self, unit: Unit) -> Self {
        self.unit = Some(unit);
        self
    }

    /// Makes it a wallet: a balance that has no period and never expires. The loader gives all
    /// that the subject has ever been granted.
    pub fn never_expires(mut self) -> Self {
        self.unit = None;
        self
    }

    /// Sets how long the loader may take before its callers fail. By default it is 30 seconds.
    pub fn load_timeout(mut self, timeout: Duration) -> Self {
        self.load_timeout = timeout;
        self
    }

    /// Sets what a call gets when the store fails. By default it is the error. A failed load
    /// admits nobody either way, and [`OnFailure::Local`] is refused.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.settings.on_failure = on_failure;
        self
    }

    /// Sets how long an [operation id](Call::id) is remembered. By default it is an hour.
    pub fn id_ttl(mut self, ttl: Duration) -> Self {
        self.settings.id_ttl = ttl;
        self
    }

    /// Sets how long a [receipt](crate::Receipt) works once it has been serialised, or if its call
    /// had an id. By default it is a day, and with an id at least twice `id_ttl`.
    pub fn receipt_ttl(mut self, ttl: Duration) -> Self {
        self.settings.receipt_ttl = ttl;
        self
    }

    /// Checks the settings. `load` is given a subject and a period. Its error reaches the callers
    /// as the source of a [`LoadFailed`](crate::ErrorKind::LoadFailed), and nothing is stored.
    pub fn build<Load, Loading, Failure>(self, store: Store, load: Load) -> Result<Quota>
    where
        Load: Fn(String, Period) -> Loading + Send + Sync + 'static,
        Loading: Future<Output = Result<Allowance, Failure>> + Send + 'static,
        Failure: Into<Box<dyn std::error::Error + Send + Sync>> + 'static,
    {
        let calendar = self
            .unit
            .map(|unit| Calendar::new(unit, self.settings.zone.as_ref()));
        let meter = PolicyMeter::for_quota(&self.settings.keys()?, calendar.transpose()?)?;
        let mut policy = Policy::new(self.settings, store, vec![meter])?;
        let load =
            Box::new(move |subject, period| load(subject, period).map_err(Into::into).boxed());
        let name = &policy.settings.name;
        policy.loader = Some(Loader::new(name, load, self.load_timeout));
        Ok(Quota(policy.into()))
    }
}
