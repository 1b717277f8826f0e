//! Limits.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::charges::Subject;

use crate::call::{self, Part};
use crate::policy::Policy;
use crate::settings::{Kind, Settings};
use crate::usage::Usage;
use crate::{Call, Decision, Error, OnFailure, Rate, Result, Store, TimeZone};

/// Holds each subject, such as a user or an address, to one or more [rates](Rate).
///
/// Limiters with the same name on the same store share their usage, in any number of processes.
/// Changing an amount or adding a rate keeps it. Any text is a safe subject. Clones are cheap.
///
/// ```
/// use counterstore::{Limiter, time_zone};
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let limiter = Limiter::builder("api")
///     .rate("10/s burst 20")
///     .rate("10000/day")
///     .time_zone(time_zone("Asia/Shanghai")?)
///     .build(counterstore::open("memory://").await?)?;
///
/// assert_eq!(limiter.take("203.0.113.7").await?.remaining(), 19);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Limiter(Arc<Policy>);

impl Limiter {
    /// Starts a limiter called `name`, which is up to 128 bytes of any text.
    pub fn builder(name: &str) -> LimiterBuilder {
        LimiterBuilder {
            settings: Settings::new(Kind::Limiter, name),
            rates: Vec::new(),
        }
    }

    /// Charges 1 to `subject` if that fits every rate.
    #[inline]
    pub fn take<'a>(
        &'a self,
        subject: &'a str,
    ) -> impl Future<Output = Result<Decision>> + Send + 'a {
        call::take(&self.0, subject)
    }

    /// Does what [`take`](Self::take) does, and blocks the thread until the store has answered. It
    /// needs no runtime, and is an error on a store that does, such as Redis.
    #[inline]
    pub fn take_sync(&self, subject: &str) -> Result<Decision> {
        call::take_sync(&self.0, subject)
    }

    /// Starts a call for `subject`, to weigh, join, peek at, reserve or wait for.
    #[inline]
    pub fn call<'a>(&'a self, subject: impl Into<Cow<'a, str>>) -> Call<'a> {
        Call::new(Part::new(&self.0, Subject::new(subject)))
    }

    /// Forgets the usage of `subject`, and says whether there was any. Its receipts lapse. For
    /// rates that a plan adds, use [`Call::reset`].
    pub async fn reset(&self, subject: &str) -> Result<bool> {
        self.call(subject).reset().await
    }

    /// Starts a look at who has used how much, or who is blocked.
    pub fn usage(&self) -> Usage<'_> {
        Usage::new(&self.0)
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.settings.name
    }

    /// Its rates, in the order given.
    pub fn rates(&self) -> impl Iterator<Item = Rate> {
        self.0.meters().iter().filter_map(|meter| meter.rate)
    }
}

/// The settings of a [`Limiter`].
#[derive(Debug)]
#[must_use]
pub struct LimiterBuilder {
    settings: Settings,
    rates: Vec<Result<Rate>>,
}

impl LimiterBuilder {
    /// Adds a rate, as text or as a [`Rate`]. A call has to fit all of them.
    pub fn rate(mut self, rate: impl TryInto<Rate, Error: Into<Error>>) -> Self {
        self.rates.push(rate.try_into().map_err(Into::into));
        self
    }

    /// Sets the zone of the calendar. Rates per day, week or month need one.
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.settings.zone = Some(zone);
        self
    }

    /// Sets what a call gets when the store fails. By default it is the error.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.settings.on_failure = on_failure;
        self
    }

    /// Sets how many processes share the store, so that under [`OnFailure::Local`] each admits only
    /// its share, rounded up. By default it is 1.
    pub fn instances(mut self, instances: u32) -> Self {
        self.settings.instances = instances;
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

    /// Sets how long a place under `at once` outlives a holder that has crashed. A live holder's
    /// lease is renewed three times in this time. By default it is 30 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// Says that the caller lets refused calls through, so that metrics count them as `would_deny`.
    /// The decisions are the same.
    pub fn observe_only(mut self) -> Self {
        self.settings.observe_only = true;
        self
    }

    /// Says what [`build`](Self::build) would say of the rates and the zone, with no store at hand.
    pub fn check_rates(&self) -> Result<()> {
        let rates: Vec<_> = self.rates.iter().cloned().collect::<Result<_>>()?;
        self.settings.meters(&rates).map(drop)
    }

    /// Checks the settings. It does not touch the store.
    pub fn build(self, store: Store) -> Result<Limiter> {
        let rates: Vec<_> = self.rates.into_iter().collect::<Result<_>>()?;
        Ok(Limiter(
            Policy::with_rates(self.settings, store, &rates)?.into(),
        ))
    }
}
