//! Limits.

use std::borrow::Cow;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use crate::call::Lone;
use crate::policy::{Policy, Settings};
use crate::{
    Call, Decision, Error, Limit, OnFailure, Rate, Receipt, Result, Store, Stub, TimeZone,
};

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
            settings: Settings::new(name),
            rates: Vec::new(),
        }
    }

    /// Charges 1 to `subject` if that fits every rate.
    #[inline]
    pub fn take(&self, subject: &str) -> impl Future<Output = Result<Decision>> + Send {
        // An `async fn` would copy the decision so often on its way out, and a future that is not
        // boxed would be so large, that a call in memory would take half as long again.
        let (mut untried, mut waiting) = (true, None);
        poll_fn(move |context| {
            if mem::take(&mut untried) {
                if let Some(decision) = self.lone(subject).and_then(Lone::take_now) {
                    return Poll::Ready(Ok(decision));
                }
                if let Some(decision) = self.call(subject).take_several_now() {
                    return Poll::Ready(Ok(decision));
                }
                waiting = Some(Box::pin(
                    async move { self.call(subject).take_waiting().await },
                ));
            }
            let waiting = waiting.as_mut().expect("a finished future is not polled");
            waiting.as_mut().poll(context)
        })
    }

    /// Does what [`take`](Self::take) does, with no runtime, on a store in memory. On other stores
    /// it is an error. On the sharded engine, with up to two rates, it allocates nothing for a
    /// known subject of up to 256 bytes with no `%` or brace.
    #[inline]
    pub fn take_sync(&self, subject: &str) -> Result<Decision> {
        match self.lone(subject).and_then(Lone::take_now) {
            Some(decision) => Ok(decision),
            None => self.call(subject).take_rest_sync(),
        }
    }

    /// A shortcut for middleware, which must be able to refund any call but seldom does. On a store
    /// in memory, with one rate, it charges 1 if that fits, and allocates nothing for a known subject.
    ///
    /// `None` is no denial: nothing was charged, and [`Call::reserve`] has the answer.
    #[doc(hidden)]
    #[inline]
    pub fn admit(&self, subject: &str) -> Option<(Limit, Stub)> {
        self.lone(subject)?.admit_now()
    }

    /// The receipt for what [`admit`](Self::admit) charged to `subject`.
    #[doc(hidden)]
    pub fn receipt(&self, subject: &str, stub: Stub) -> Receipt {
        stub.receipt(self.0.keys.key(subject, &self.0.meters[0].key_ending))
    }

    /// Starts a call for `subject`, to weigh, join, peek at, reserve or wait for.
    #[inline]
    pub fn call<'a>(&'a self, subject: impl Into<Cow<'a, str>>) -> Call<'a> {
        Call::new(&self.0, subject.into())
    }

    /// Forgets the usage of `subject`, and says whether there was any. Its receipts lapse.
    pub async fn reset(&self, subject: &str) -> Result<bool> {
        self.0.reset(subject).await
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its rates, in the order given.
    pub fn rates(&self) -> impl Iterator<Item = Rate> {
        self.0.meters.iter().filter_map(|meter| meter.rate)
    }

    #[inline(always)]
    fn lone<'a>(&'a self, subject: &'a str) -> Option<Lone<'a>> {
        Lone::new(&self.0, subject, 1, &[])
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

    /// Sets how long an [operation id](Call::id) is remembered. By default it is an hour.
    pub fn id_ttl(mut self, ttl: Duration) -> Self {
        self.settings.id_ttl = ttl;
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
            Policy::with_rates("m1", self.settings, store, &rates)?.into(),
        ))
    }
}
