//! GCRA as a draining bucket. The stored numbers are an instant and the level at that instant.
//!
//! The usual form keeps one theoretical arrival time, which cannot express more than one cost per
//! millisecond and changes its meaning with the rate. Here the level is whole costs plus a
//! fraction in units of `1 / period`. The bucket loses exactly `amount` such units a millisecond,
//! so nothing is ever rounded away.

use super::format::{INSTANT_LIMIT, Kind, Stored};
use super::{Gauge, MeterWrite, is_from_the_future, mul_add_div};
use crate::bounds::{MAX_COUNT, MAX_TTL_MS};
use crate::driver::Fault;
use crate::{Refund, UnixMillis};

/// `whole + fraction / period` costs. The derived order is the numeric one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Level {
    whole: u64,
    fraction: u64,
}

impl Level {
    #[inline(always)]
    fn of(whole: u64) -> Self {
        Self { whole, fraction: 0 }
    }
}

/// The bucket, drained up to `now`.
#[derive(Clone, Copy)]
pub(super) struct Gcra {
    generation: u64,
    end: UnixMillis,
    amount: u64,
    period: u64,
    now: UnixMillis,
    /// When `level` holds: `now`, or later if the clock has stepped back.
    at: UnixMillis,
    level: Level,
}

impl Gcra {
    #[inline(always)]
    pub(super) fn read(
        value: Option<&[u8]>,
        now: UnixMillis,
        amount: u64,
        period: u64,
    ) -> Result<Option<Self>, Fault> {
        let Some(Stored {
            generation,
            end,
            numbers: [at, whole, fraction],
        }) = Stored::read(Kind::Gcra, value, now)?
        else {
            return Ok(None);
        };
        if at >= INSTANT_LIMIT {
            return Err(Fault::Unreadable);
        }
        let (at, level) = (
            at.cast_signed(),
            Level {
                whole,
                fraction: fraction.min(period - 1),
            },
        );
        let mut gcra = Self {
            generation,
            end,
            amount,
            period,
            now,
            at: at.max(now),
            level,
        };
        gcra.level = gcra.drained(level, now - at);
        Ok(Some(gcra))
    }

    #[inline(always)]
    pub(super) fn open(
        value: Option<&[u8]>,
        now: UnixMillis,
        amount: u64,
        period: u64,
        generation: u64,
    ) -> Result<Self, Fault> {
        let empty = Self {
            generation,
            end: now,
            amount,
            period,
            now,
            at: now,
            level: Level::of(0),
        };
        Ok(Self::read(value, now, amount, period)?
            .filter(|gcra| !is_from_the_future(gcra.at, now, period.cast_signed()))
            .unwrap_or(empty))
    }

    /// When a bucket that held only the refund's charge would be empty.
    pub(super) fn drained_at(&self, refund: &Refund<'_>) -> UnixMillis {
        refund.ticket.anchor + self.time_to_drain(Level::of(refund.cost))
    }

    pub(super) fn settle(mut self, refund: &Refund<'_>) -> Result<MeterWrite, Fault> {
        if let Some(unused) = refund.cost.checked_sub(refund.actual) {
            // What has drained is already free again; giving it back too would admit it twice.
            let undrained = self.drained(Level::of(refund.cost), self.at - refund.ticket.anchor);
            self.level = self.minus(self.level, undrained.min(Level::of(unused)));
        } else {
            self.level.whole += refund.actual - refund.cost;
            if self.used() > MAX_COUNT {
                return Err(Fault::Overflow);
            }
        }
        // The end never comes closer here, so that the tickets of other charges stay good.
        Ok(self.write(self.end.max(self.empty_at())))
    }

    #[inline(always)]
    fn drained(&self, level: Level, elapsed: i64) -> Level {
        if elapsed <= 0 {
            return level;
        }
        let (whole, fraction) = mul_add_div(elapsed.cast_unsigned(), self.amount, 0, self.period);
        self.minus(level, Level { whole, fraction })
    }

    /// `level - less`, or zero.
    #[inline(always)]
    fn minus(&self, level: Level, less: Level) -> Level {
        if less >= level {
            return Level::default();
        }
        let borrow = u64::from(level.fraction < less.fraction);
        Level {
            whole: level.whole - less.whole - borrow,
            fraction: level.fraction + borrow * self.period - less.fraction,
        }
    }

    /// Whole milliseconds, rounded up, and at most the longest TTL.
    #[inline(always)]
    fn time_to_drain(&self, level: Level) -> i64 {
        let round_up = level.fraction + self.amount - 1;
        let (millis, _) = mul_add_div(level.whole, self.period, round_up, self.amount);
        millis.min(MAX_TTL_MS).cast_signed()
    }

    #[inline(always)]
    fn empty_at(&self) -> UnixMillis {
        self.at + self.time_to_drain(self.level)
    }

    #[inline(always)]
    fn write(&self, end: UnixMillis) -> MeterWrite {
        let numbers = [
            self.at.cast_unsigned(),
            self.level.whole,
            self.level.fraction,
        ];
        Stored {
            generation: self.generation,
            end,
            numbers,
        }
        .write(Kind::Gcra)
    }
}

impl Gauge for Gcra {
    #[inline(always)]
    fn generation(&self) -> u64 {
        self.generation
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.level.whole + u64::from(self.level.fraction > 0)
    }

    #[inline(always)]
    fn falls_to(&self, level: u64) -> UnixMillis {
        // After a change to a slower rate, the key may expire before the bucket has drained.
        self.end
            .min(self.at + self.time_to_drain(self.minus(self.level, Level::of(level))))
    }

    #[inline(always)]
    fn reset_at(&self) -> UnixMillis {
        if self.used() == 0 {
            self.now
        } else {
            self.falls_to(0)
        }
    }

    #[inline(always)]
    fn anchor(&self) -> UnixMillis {
        self.at
    }

    #[inline(always)]
    fn plus(&self, cost: u64) -> MeterWrite {
        let mut filled = *self;
        filled.level.whole += cost;
        filled.write(filled.empty_at())
    }
}
