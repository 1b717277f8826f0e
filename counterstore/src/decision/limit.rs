//! How one rate or quota stands.

use std::cmp::Reverse;
use std::time::Duration;

use counterstore_core::Usage;
use counterstore_core::bounds::{MAX_COUNT, NEVER};
use smol_str::SmolStr;

use crate::calendar::timestamp;
use crate::{Rate, Timestamp, UnixMillis};

/// The `fits_at` of a limit that had room, and of one that was not asked.
const ADMITTED: UnixMillis = -1;
const NOT_KNOWN: UnixMillis = -2;

/// How one rate or quota stands after a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    name: SmolStr,
    rate: Option<Rate>,
    part: usize,
    now: UnixMillis,
    limit: u64,
    used: u64,
    reset_at: UnixMillis,
    /// When the cost fits, which orders limits by how hard they refuse.
    fits_at: UnixMillis,
}

impl Limit {
    /// One to label and fill in.
    pub(crate) const BLANK: Self = Self {
        name: SmolStr::new_inline(""),
        rate: None,
        part: 0,
        now: 0,
        limit: 0,
        used: 0,
        reset_at: 0,
        fits_at: NOT_KNOWN,
    };

    #[inline]
    pub(crate) fn label(
        &mut self,
        name: &SmolStr,
        part: usize,
        rate: &Option<Rate>,
        now: UnixMillis,
    ) {
        (self.part, self.rate, self.now) = (part, *rate, now);
        self.name = name.clone();
    }

    #[inline]
    pub(crate) fn admit(&mut self, usage: &Usage) {
        (self.limit, self.used, self.reset_at) = (usage.limit, usage.used, usage.reset_at);
        self.fits_at = ADMITTED;
    }

    #[inline]
    pub(crate) fn refuse(&mut self, usage: &Usage, retry_at: Option<UnixMillis>) {
        self.admit(usage);
        self.fits_at = retry_at.unwrap_or(NEVER);
    }

    /// The store has said nothing of it, so it counts as untouched.
    pub(crate) fn leave_unknown(&mut self) {
        self.limit = self.rate.map_or(MAX_COUNT, |rate| rate.capacity());
        (self.used, self.reset_at, self.fits_at) = (0, self.now, NOT_KNOWN);
    }

    /// Keeps its figures, and is admitted or refused as `other` is.
    pub(crate) fn take_verdict(&mut self, other: &Self) {
        self.fits_at = other.fits_at;
    }

    /// The same limit as one of a call's part number `part`.
    pub(crate) fn of_part(&self, part: usize) -> Self {
        Self {
            part,
            ..self.clone()
        }
    }

    /// Makes its waits `elapsed` shorter.
    pub(super) fn age(&mut self, elapsed: Duration) {
        self.now += elapsed.as_millis() as i64;
    }

    /// The lowest is the tightest.
    #[inline]
    pub(super) fn slack(&self) -> impl Ord + use<> {
        (
            Reverse(self.fits_at),
            self.remaining(),
            Reverse(self.reset_at),
        )
    }

    /// Takes a cost off that was counted, and then not charged.
    pub(crate) fn uncharge(&mut self, cost: u64) {
        self.used = self.used.saturating_sub(cost);
    }

    /// The name of its limiter, quota or guard.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The rate, or `None` for a quota.
    #[inline]
    pub fn rate(&self) -> Option<Rate> {
        self.rate
    }

    /// Which of the calls joined by [`and`](crate::Call::and) this limit belongs to, from zero.
    #[inline]
    pub fn part(&self) -> usize {
        self.part
    }

    /// Whether the cost did not fit this limit.
    #[inline]
    pub fn refused(&self) -> bool {
        self.fits_at > ADMITTED
    }

    /// Whether the figures were counted. They were not if the store failed, the plan is
    /// `unlimited`, or a quota was left unloaded because another limit refused. Nothing then shows
    /// as used, and a limit of unknown size is [`MAX_COUNT`].
    #[inline]
    pub fn is_known(&self) -> bool {
        self.fits_at != NOT_KNOWN
    }

    /// The most that it admits at once: the amount, the burst, or the quota's allowance.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// What counts against it. A settled excess or a forced charge can take this past the limit.
    #[inline]
    pub fn used(&self) -> u64 {
        self.used
    }

    /// What is left.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    /// When the whole allowance is back. For a wallet it is [`Timestamp::MAX`].
    pub fn reset_at(&self) -> Timestamp {
        timestamp(self.reset_at)
    }

    /// How long until [`reset_at`](Self::reset_at), by the store's clock.
    #[inline]
    pub fn reset_after(&self) -> Duration {
        self.until(self.reset_at)
    }

    /// How long until the cost fits, or `None` if it does or never will.
    #[inline]
    pub fn retry_after(&self) -> Option<Duration> {
        (self.refused() && self.fits_at != NEVER).then(|| self.until(self.fits_at))
    }

    #[inline]
    fn until(&self, instant: UnixMillis) -> Duration {
        Duration::from_millis((instant - self.now).max(0).cast_unsigned())
    }
}
