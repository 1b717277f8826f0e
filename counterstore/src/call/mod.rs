//! One call against one or more limiters, quotas and guards.
//!
//! Every call goes one way. `request::start` begins an exchange with the store, and decides what a
//! failure means. The exchange prepares the charges, hands them to `CounterStore::charge`, and
//! reads the reply into the decision.

mod entries;
mod exchange;
mod mode;
mod part;
mod reader;
mod request;
mod slot_by_slot;

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::charges::Subject;
use counterstore_core::{List, Op, Outcome};
use smallvec::SmallVec;

use crate::policy::Policy;
use crate::settings::Kind;
use crate::wait::{self, LineKey};
use crate::{Decision, Error, Rate, Receipt, Result, TimeZone, block_on, invalid};
use exchange::Exchange;
use mode::Mode;
use request::{Started, start};

pub(crate) use part::Part;

/// A call that is about to be charged. [`Limiter::call`](crate::Limiter::call),
/// [`Quota::call`](crate::Quota::call) and [`DuplicateGuard::call`](crate::DuplicateGuard::call)
/// start one.
///
/// ```
/// use counterstore::Limiter;
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let store = counterstore::open("memory://").await?;
/// let user = Limiter::builder("user").rate("1000/1h").build(store.clone())?;
/// let site = Limiter::builder("site").rate("50000/1h").build(store.clone())?;
///
/// let call = user.call("alice").and(site.call("all")).cost(800).id("request-17");
/// assert_eq!(call.take().await?.remaining(), 200);
/// assert!(call.take().await?.is_replay());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is charged until the call is taken"]
pub struct Call<'a> {
    /// Never empty.
    parts: SmallVec<[Part<'a>; 1]>,
    id: Option<&'a str>,
    /// The first thing wrong with it, which taking it reports.
    mistake: Option<Error>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(part: Part<'a>) -> Self {
        Self {
            parts: SmallVec::from_buf([part]),
            id: None,
            mistake: None,
        }
    }

    /// Sets what the call costs, which is otherwise 1. It covers the calls joined so far, but for
    /// duplicate guards, which count requests.
    #[inline]
    pub fn cost(mut self, cost: u64) -> Self {
        for part in &mut self.parts {
            part.cost = (part.policy.settings.kind != Kind::Guard).then_some(cost);
        }
        self
    }

    /// Charges at the rates of the subject's plan.
    ///
    /// Each of `rates` takes the place of the limiter's rate of the same kind and period, and keeps
    /// its usage. One that has no such rate is added. [`Rate::UNLIMITED`], alone, charges nothing.
    ///
    /// Give a call its plan before [joining](Self::and) it. A plan for calls that are joined
    /// already can only replace, and each of its rates must fit exactly one of their limits.
    pub fn plan(mut self, rates: &[Rate]) -> Self {
        let planned = match &mut self.parts[..] {
            [part] => part.follow(rates),
            parts => part::share_plan(parts, rates),
        };
        self.noting(planned)
    }

    /// Ends the subject's days, weeks and months in `zone` instead of the builder's. The usage is
    /// kept when a subject's zone changes, and its running window ends when it would have. It covers
    /// the calls joined so far that have no zone of their own.
    pub fn time_zone(mut self, zone: &TimeZone) -> Self {
        let moved = self
            .parts
            .iter_mut()
            .try_for_each(|part| part.move_to(zone));
        self.noting(moved)
    }

    /// Makes the call safe to repeat, as after an error whose outcome is unknown.
    ///
    /// Once admitted, the same id charges nothing more and gives a [replay](Decision::is_replay),
    /// for an hour unless the builder says otherwise. With another cost it is an error. A denial
    /// is not remembered, and a full refund frees the id. Ids belong to the first limiter and
    /// subject of the call.
    pub fn id(mut self, id: &'a str) -> Self {
        self.id = Some(id);
        match id.is_empty() {
            true => self.noting(Err(invalid("the operation id is empty"))),
            false => self,
        }
    }

    /// Joins another call on the same store. Both are charged, or neither, in one store call.
    ///
    /// On Redis Cluster, different subjects are charged in turn and given back on a refusal. That
    /// never admits too much, but a failure or a drop midway can leave a charge standing.
    pub fn and(mut self, other: Call<'a>) -> Self {
        let joined = self.parts.len();
        self.parts.extend(other.parts);
        self.id = self.id.or(other.id);
        let checked = other
            .mistake
            .map_or_else(|| part::check_join(&self.parts, joined), Err);
        self.noting(checked)
    }

    /// Charges the call if it fits every limit.
    #[inline]
    pub fn take(&self) -> impl Future<Output = Result<Decision>> + Send {
        self.send(self.id, Mode::Take)
    }

    /// Does what [`take`](Self::take) does, and blocks the thread until the store has answered. It
    /// needs no runtime, and is an error on a store that does, such as Redis.
    #[inline]
    pub fn take_sync(&self) -> Result<Decision> {
        check_can_block(self.parts[0].policy)?;
        block_on(self.take())
    }

    /// Says what [`take`](Self::take) would decide without an id, and charges nothing. A store's
    /// failure is always an error here.
    ///
    /// To show a subject all its allowances, join a call of each limiter and quota, peek, and read
    /// the decision's [limits](Decision::limits).
    pub async fn peek(&self) -> Result<Decision> {
        self.send(None, Mode::Peek).await
    }

    /// Records usage that has already happened, even past the limit. It is never refused, and a
    /// store's failure is always an error here.
    pub async fn force(&self) -> Result<Decision> {
        self.send(self.id, Mode::Force).await
    }

    /// Does what [`take`](Self::take) does, and returns a receipt if the call was charged.
    #[inline]
    pub async fn reserve(&self) -> Result<(Decision, Option<Receipt>)> {
        if self.parts.iter().any(|part| part.cost() == 0) {
            return Err(invalid(
                "a cost of 0 leaves nothing to settle against; reserve at least 1",
            ));
        }
        let decision = self.take().await?;
        let receipt = self.receipt_for(&decision);
        Ok((decision, receipt))
    }

    /// Sleeps until the call is admitted, but never past `timeout`: it returns a denial as soon as
    /// the wait is known to be longer. A store call under way is not cut short, since it may have
    /// charged.
    ///
    /// In one process, calls that wait on the same limits are served in the order of their arrival,
    /// and only the first asks the store. One whose turn cannot come in time, or that finds 100,000
    /// ahead of it, gets the denial that holds the line up. Dropping a waiter while it sleeps
    /// costs nothing.
    pub async fn wait(&self, timeout: Duration) -> Result<Decision> {
        let take = || async { Ok((self.take().await?, None::<()>)) };
        let waiting = wait::in_turn(self.line()?, timeout, self.may_be_a_replay(), take);
        Ok(waiting.await?.0)
    }

    /// Does what [`wait`](Self::wait) does, and returns a receipt if the call was charged.
    pub async fn wait_to_reserve(&self, timeout: Duration) -> Result<(Decision, Option<Receipt>)> {
        let reserve = || self.reserve();
        wait::in_turn(self.line()?, timeout, self.may_be_a_replay(), reserve).await
    }

    /// Forgets the usage on the call's limits, those that its plan adds among them, and says whether
    /// there was any. It lifts a lock, and makes receipts lapse.
    pub async fn reset(&self) -> Result<bool> {
        let mut was_stored = false;
        for part in self.checked()? {
            let keys: Vec<_> = part.keys().collect();
            let ops: Vec<_> = keys.iter().map(|key| Op::Delete { key }).collect();
            for store in part.policy.local.iter().chain([&part.policy.store]) {
                let reply = store.apply(List::new(&ops)?).await?;
                was_stored |= reply.outcomes.contains(&Outcome::Deleted(true));
            }
            if let Some(loader) = &part.policy.loader {
                loader.abandon(part.subject.text());
            }
        }
        Ok(was_stored)
    }

    /// `None` if the cost is above a limit, so that there is nothing to wait for.
    fn line(&self) -> Result<Option<LineKey>> {
        let parts = self.checked()?;
        let keys = parts.iter().flat_map(Part::charged_keys);
        let can_fit = parts.iter().all(Part::can_fit);
        Ok(can_fit.then(|| LineKey::new(&parts[0].policy.store, keys)))
    }

    /// Whether it has an id that the store remembers, or cannot be asked about.
    async fn may_be_a_replay(&self) -> bool {
        let rehearsal = self.send(self.id, Mode::Rehearse);
        self.id.is_some() && rehearsal.await.map_or(true, |it| it.is_replay())
    }

    fn receipt_for(&self, decision: &Decision) -> Option<Receipt> {
        let exchange = Exchange::new(&self.parts, self.id, Mode::Take);
        let entries = decision.allowed().then(|| exchange.entries(decision))?;
        let (policy, parts) = (self.parts[0].policy, self.parts.len());
        (!entries.is_empty()).then(|| Receipt::new(policy, decision, entries, parts))
    }

    fn noting(mut self, checked: Result<()>) -> Self {
        self.mistake = self.mistake.or(checked.err());
        self
    }

    #[inline]
    fn checked(&self) -> Result<&[Part<'a>]> {
        self.mistake.clone().map_or(Ok(&self.parts), Err)
    }

    #[inline]
    async fn send(&self, id: Option<&str>, mode: Mode) -> Result<Decision> {
        match self.start(id, mode) {
            Started::Decided(decision) => Ok(decision),
            Started::Waiting(rest) => rest.await,
        }
    }

    fn start<'s>(&'s self, id: Option<&'s str>, mode: Mode) -> Started<'s> {
        match self.checked() {
            Ok(parts) => start(parts, id, mode),
            Err(mistake) => Started::Waiting(Box::pin(async { Err(mistake) })),
        }
    }
}

/// Does what a [`Call`] of this one part would, and spares building it.
#[inline]
pub(crate) async fn take(policy: &Arc<Policy>, subject: &str) -> Result<Decision> {
    match start_to_take(&Part::new(policy, Subject::new(subject))) {
        Started::Decided(decision) => Ok(decision),
        Started::Waiting(rest) => rest.await,
    }
}

#[inline]
pub(crate) fn take_sync(policy: &Arc<Policy>, subject: &str) -> Result<Decision> {
    check_can_block(policy)?;
    match start_to_take(&Part::new(policy, Subject::new(subject))) {
        Started::Decided(decision) => Ok(decision),
        Started::Waiting(rest) => block_on(rest),
    }
}

fn start_to_take<'a>(part: &'a Part<'a>) -> Started<'a> {
    start(slice::from_ref(part), None, Mode::Take)
}

#[inline]
fn check_can_block(policy: &Policy) -> Result<()> {
    match !policy.is_in_memory && policy.store.needs_tokio() {
        true => Err(invalid(
            "this store needs tokio; use take instead of take_sync",
        )),
        false => Ok(()),
    }
}
