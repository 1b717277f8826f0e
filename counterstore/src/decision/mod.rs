//! The answer to a call.

mod details;
mod limit;

use std::sync::Arc;
use std::time::Duration;

use crate::lease::Hold;
use crate::{Error, Result, Timestamp};
use details::Reused;

pub(crate) use details::Details;
pub use limit::Limit;

/// Whether a call may go ahead, and how its limits stand.
///
/// The figures are those of the tightest limit: of those that refused, the one with the longest
/// wait, and otherwise the one with the least left. [`limits`](Self::limits) has them all.
///
/// Under a rate such as `5 at once`, an allowed decision holds the call's place. Keep it for as long
/// as the work lasts: the place is released when it, its clones and its receipt are dropped.
#[derive(Clone, Debug)]
#[must_use = "a call that was denied must not go ahead"]
pub struct Decision(pub(crate) Reused);

impl Decision {
    /// One for an exchange to fill in.
    #[inline]
    pub(crate) fn blank() -> Self {
        Self(Reused::take())
    }

    /// This denial as it stands `elapsed` later: its waits are that much shorter.
    pub(crate) fn aged(mut self, elapsed: Duration) -> Self {
        self.0.limits.iter_mut().for_each(|it| it.age(elapsed));
        self
    }

    #[inline]
    pub(crate) fn hold(&self) -> Option<&Arc<Hold>> {
        self.0.rare()?.hold.as_ref()
    }

    /// Whether the call may go ahead. A denied call has charged nothing.
    #[inline]
    pub fn allowed(&self) -> bool {
        !self.0.is_refused
    }

    /// The most that the limit admits at once.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.tightest().limit()
    }

    /// What is left now: after the charge if the call was charged, and otherwise without it.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.tightest().remaining()
    }

    /// When the whole allowance is back.
    pub fn reset_at(&self) -> Timestamp {
        self.tightest().reset_at()
    }

    /// How long until the same call is admitted, if nothing else is charged meanwhile. It is
    /// exact: the call is refused a millisecond earlier. For a quota it is the wait for the next
    /// period, whose allowance is not known yet. For `at once` it is when enough of today's leases
    /// end; a place may be released sooner.
    ///
    /// It is `None` if the call was allowed, or [can never fit](Self::can_never_fit).
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        self.tightest().retry_after()
    }

    /// Whether waiting will not help: the cost is above the limit itself, or above what is left in
    /// a wallet.
    pub fn can_never_fit(&self) -> bool {
        !self.allowed() && self.retry_after().is_none()
    }

    /// The name of the limiter, quota or guard that refused.
    pub fn refused_by(&self) -> Option<&str> {
        (!self.allowed()).then(|| self.tightest().name())
    }

    /// Whether the call's [id](crate::Call::id) had been admitted before. Nothing more was
    /// charged, and the figures are those of the first time.
    pub fn is_replay(&self) -> bool {
        self.0.reply.is_replay()
    }

    /// The error, if the store failed and the call was decided without it, as
    /// [`OnFailure`](crate::OnFailure) allows.
    #[inline]
    pub fn store_failure(&self) -> Option<&Error> {
        self.0.rare()?.store_failure.as_ref()
    }

    /// Whether the store failed and the call was counted in this process's memory. The figures are
    /// then those of this process's share.
    #[inline]
    pub fn is_local(&self) -> bool {
        self.0.rare().is_some_and(|rare| rare.is_local)
    }

    /// The limit that the figures are about.
    #[inline]
    pub fn tightest(&self) -> &Limit {
        let tightest = self.limits().iter().min_by_key(|limit| limit.slack());
        tightest.expect("a call has a limit")
    }

    /// Every limit of the call, in the order in which they were given.
    #[inline]
    pub fn limits(&self) -> &[Limit] {
        &self.0.limits
    }

    /// Whether a place under `at once` may no longer count, because the limit was reset or the
    /// lease could not be renewed in time. Another call may then have been admitted in its stead.
    pub fn lost_place(&self) -> bool {
        self.hold().is_some_and(|hold| hold.has_lost_a_place())
    }

    /// Releases the call's places under `at once` now, and waits for the store. Dropping does the
    /// same in the background, which a program that is about to exit cannot wait for.
    pub async fn release(&self) -> Result<()> {
        match self.hold() {
            Some(hold) => hold.release().await,
            None => Ok(()),
        }
    }
}
