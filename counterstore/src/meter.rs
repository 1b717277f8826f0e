//! One meter of a policy: where its keys are, and how to describe it to the store.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use counterstore_core::Meter;
use counterstore_core::charges::{CheckedMeter, KeyPattern};

use crate::calendar::Calendar;
use crate::key::KeySpace;
use crate::rate::Millis;
use crate::{
    Algorithm, Clock, Error, ErrorKind, Rate, Result, SystemClock, TimeZone, UnixMillis, invalid,
};

/// A call needs a second try after a wrong window or a cold quota. It needs many only if top-ups
/// never pause, or the store takes longer to answer than a window lasts.
pub(crate) const MAX_TRIES: usize = 16;

/// Enough for the seconds in a year.
const LENGTH_BITS: u32 = 25;

#[derive(Debug)]
pub(crate) struct PolicyMeter {
    /// `None` for a quota.
    pub(crate) rate: Option<Rate>,
    /// It holds the algorithm, period and zone. The amount is left out, so a new one keeps the usage.
    pub(crate) pattern: KeyPattern,
    /// That of a calendar rate, or of a quota that is no wallet.
    pub(crate) calendar: Option<Calendar>,
    /// What the store is told, but for a calendar's window.
    pub(crate) checked: CheckedMeter,
    /// The latest window's start and length in seconds, in one word so that they always match.
    window: AtomicU64,
}

impl Clone for PolicyMeter {
    fn clone(&self) -> Self {
        Self {
            pattern: self.pattern.clone(),
            calendar: self.calendar.clone(),
            window: self.window.load(Ordering::Relaxed).into(),
            ..*self
        }
    }
}

impl PolicyMeter {
    pub(crate) fn for_rate(
        keys: &KeySpace,
        rate: Rate,
        zone: Option<&TimeZone>,
        lease_ms: u64,
    ) -> Result<Self> {
        let mut calendar = None;
        let identity = match rate.algorithm() {
            Algorithm::Calendar(unit) => calendar.insert(Calendar::new(unit, zone)?).identity()?,
            Algorithm::FirstHit { period_ms } => Millis(period_ms).to_string(),
            Algorithm::Sliding { period_ms } => format!("s{}", Millis(period_ms)),
            Algorithm::Rolling { period_ms } => format!("r{}", Millis(period_ms)),
            Algorithm::Gcra { period_ms, .. } => format!("g{}", Millis(period_ms)),
            Algorithm::Lockout { period_ms, .. } => format!("l{}", Millis(period_ms)),
            Algorithm::InFlight => "at-once".into(),
            Algorithm::Unlimited => {
                return Err(invalid("`unlimited` stands only in a plan, and alone"));
            }
        };
        Self::new(keys.pattern(&identity)?, calendar)?.counting(Some(rate), lease_ms)
    }

    /// A quota with no calendar is a wallet.
    pub(crate) fn for_quota(keys: &KeySpace, calendar: Option<Calendar>) -> Result<Self> {
        let identity = calendar.as_ref().map(Calendar::identity).transpose()?;
        let pattern = keys.pattern(identity.as_deref().unwrap_or("wallet"))?;
        Self::new(pattern, calendar)
    }

    /// A quota's, until it is given a rate.
    fn new(pattern: KeyPattern, calendar: Option<Calendar>) -> Result<Self> {
        let meter = Self {
            rate: None,
            pattern,
            calendar,
            checked: CheckedMeter::new(Meter::Quota)?,
            window: 0.into(),
        };
        meter.window(meter.calendar.as_ref().map(|_| SystemClock.now()));
        Ok(meter)
    }

    fn counting(self, rate: Option<Rate>, lease_ms: u64) -> Result<Self> {
        let meter = describe(rate.as_ref(), lease_ms, || Ok(self.window(None)))?;
        let checked = CheckedMeter::new(meter)?;
        Ok(Self {
            rate,
            checked,
            ..self
        })
    }

    /// The same meter at another rate of its kind and period, in the window of `now`.
    pub(crate) fn at(&self, rate: Option<Rate>, lease_ms: u64, now: UnixMillis) -> Result<Self> {
        self.window(Some(now));
        self.clone().counting(rate, lease_ms)
    }

    /// Moves its calendar, if it has one, to `zone`, and its window to `now`. The keys stay.
    pub(crate) fn move_to(&mut self, zone: &TimeZone, now: UnixMillis) -> Result<()> {
        if let Some(calendar) = &mut self.calendar {
            (*calendar, self.window) = (Calendar::new(calendar.unit(), Some(zone))?, 0.into());
            self.window(Some(now));
        }
        Ok(())
    }

    /// Whether `rate` has this meter's kind and period.
    pub(crate) fn counts(&self, rate: &Rate) -> bool {
        self.rate
            .as_ref()
            .is_some_and(|own| own.shares_meter_with(rate))
    }

    /// Whether its rate is `at once`.
    pub(crate) fn gives_a_place(&self) -> bool {
        matches!(self.checked.get(), Meter::InFlight { .. })
    }

    /// What to tell the store of a calendar rate, with `now` as in [`window`](Self::window).
    #[inline(always)]
    pub(crate) fn in_window(
        &self,
        now: impl FnOnce() -> Option<UnixMillis>,
    ) -> Option<Result<CheckedMeter>> {
        let Meter::Calendar { limit, .. } = self.checked.get() else {
            return None;
        };
        let Range { start, end } = self.window(now());
        Some(CheckedMeter::new(Meter::Calendar { limit, start, end }))
    }

    /// The window that holds `now`. With no `now` it is the latest one asked for, which saves
    /// reading the clock.
    #[inline]
    pub(crate) fn window(&self, now: Option<UnixMillis>) -> Range<UnixMillis> {
        let packed = self.window.load(Ordering::Relaxed).cast_signed();
        let (start, length) = (packed >> LENGTH_BITS, packed & ((1 << LENGTH_BITS) - 1));
        let latest = start * 1000..(start + length) * 1000;
        match (now, &self.calendar) {
            (Some(now), Some(calendar)) if !latest.contains(&now) => {
                self.keep(calendar.window(now))
            }
            _ => latest,
        }
    }

    #[cold]
    fn keep(&self, window: Range<UnixMillis>) -> Range<UnixMillis> {
        let packed = (window.start / 1000) << LENGTH_BITS | ((window.end - window.start) / 1000);
        self.window.store(packed.cast_unsigned(), Ordering::Relaxed);
        window
    }
}

/// The meter that counts at `rate`, or a quota's. Only a calendar rate asks for its `window`.
pub(crate) fn describe(
    rate: Option<&Rate>,
    lease_ms: u64,
    window: impl FnOnce() -> Result<Range<UnixMillis>>,
) -> Result<Meter> {
    let Some(rate) = rate else {
        return Ok(Meter::Quota);
    };
    let limit = rate.capacity();
    Ok(match rate.algorithm() {
        Algorithm::Calendar(_) => {
            let Range { start, end } = window()?;
            Meter::Calendar { limit, start, end }
        }
        Algorithm::FirstHit { period_ms } => Meter::FirstHit { limit, period_ms },
        Algorithm::Sliding { period_ms } => Meter::Sliding { limit, period_ms },
        Algorithm::Rolling { period_ms } => Meter::Rolling { limit, period_ms },
        Algorithm::Gcra { period_ms, .. } => Meter::Gcra {
            amount: rate.amount().max(1),
            period_ms,
            burst: limit,
        },
        Algorithm::Lockout {
            period_ms,
            lock_ms,
            max_lock_ms,
        } => Meter::Lockout {
            limit,
            period_ms,
            lock_ms,
            max_lock_ms,
        },
        Algorithm::InFlight => Meter::InFlight { limit, lease_ms },
        Algorithm::Unlimited => return Err(invalid("`unlimited` has no meter")),
    })
}

pub(crate) fn always_outside_the_window() -> Error {
    let cause = "its calendar window had passed before the store got to it";
    Error::new(
        ErrorKind::Unavailable,
        format!("the call was tried {MAX_TRIES} times, and each time {cause}"),
    )
}
