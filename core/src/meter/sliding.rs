//! Sliding windows from two buckets. The stored numbers are the current bucket's count and the
//! previous one's. The meter ends two periods after the current bucket starts.

use super::format::{Kind, Stored};
use super::{Gauge, MeterWrite, corrected, is_from_the_future, mul_add_div};
use crate::driver::Fault;
use crate::{Refund, UnixMillis};

#[derive(Clone, Copy)]
pub(super) struct Buckets {
    pub(super) generation: u64,
    period: i64,
    /// Where the current bucket starts.
    start: UnixMillis,
    current: u64,
    previous: u64,
}

impl Buckets {
    #[inline(always)]
    pub(super) fn read(
        value: Option<&[u8]>,
        now: UnixMillis,
        period_ms: u64,
    ) -> Result<Option<Self>, Fault> {
        let period = period_ms.cast_signed();
        Ok(Stored::read(Kind::Sliding, value, now)?.map(|stored| {
            let Stored {
                generation,
                end,
                numbers: [current, previous],
            } = stored;
            Self {
                generation,
                period,
                start: end - 2 * period,
                current,
                previous,
            }
        }))
    }

    /// Whether one of the two buckets starts at `start`.
    pub(super) fn holds(&self, start: UnixMillis) -> bool {
        start == self.start || start == self.start - self.period
    }

    /// When the bucket that starts at `start` stops counting.
    #[inline(always)]
    pub(super) fn end_of(&self, start: UnixMillis) -> UnixMillis {
        start + 2 * self.period
    }

    pub(super) fn settle(mut self, refund: &Refund<'_>) -> Result<MeterWrite, Fault> {
        let count = match refund.ticket.anchor == self.start {
            true => &mut self.current,
            false => &mut self.previous,
        };
        *count = corrected(*count, refund)?;
        Ok(self.write())
    }

    #[inline(always)]
    fn write(self) -> MeterWrite {
        let (generation, end) = (self.generation, self.end_of(self.start));
        Stored {
            generation,
            end,
            numbers: [self.current, self.previous],
        }
        .write(Kind::Sliding)
    }
}

/// The buckets, rolled forward to `now`.
pub(super) struct Sliding {
    buckets: Buckets,
    now: UnixMillis,
}

impl Sliding {
    #[inline(always)]
    pub(super) fn open(
        value: Option<&[u8]>,
        now: UnixMillis,
        period_ms: u64,
        generation: u64,
    ) -> Result<Self, Fault> {
        let period = period_ms.cast_signed();
        let stored = Buckets::read(value, now, period_ms)?
            .filter(|buckets| !is_from_the_future(buckets.start, now, period));
        let buckets = match stored {
            Some(old) if now < old.start + period => old,
            Some(old) => Buckets {
                start: old.start + period,
                current: 0,
                previous: old.current,
                ..old
            },
            None => Buckets {
                generation,
                period,
                start: now - now % period,
                current: 0,
                previous: 0,
            },
        };
        Ok(Self { buckets, now })
    }
}

impl Gauge for Sliding {
    #[inline(always)]
    fn generation(&self) -> u64 {
        self.buckets.generation
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        let Buckets {
            period,
            start,
            current,
            previous,
            ..
        } = self.buckets;
        let overlap = (period - (self.now - start).max(0)).cast_unsigned();
        let period = period.cast_unsigned();
        current + mul_add_div(previous, overlap, period - 1, period).0
    }

    #[inline(always)]
    fn falls_to(&self, level: u64) -> UnixMillis {
        let Buckets {
            period,
            start,
            current,
            previous,
            ..
        } = self.buckets;
        // One bucket has to fade until it fits the room: the previous one, or, if the current one
        // is too much by itself, that one after the next roll.
        let (fading, room, gone_at) = match level.checked_sub(current) {
            Some(room) => (previous, room, start + period),
            None => (current, level, start + 2 * period),
        };
        // fading * overlap / period <= room, where overlap is the time left until gone_at.
        gone_at
            - mul_add_div(room, period.cast_unsigned(), 0, fading)
                .0
                .cast_signed()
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
        self.buckets.start
    }

    #[inline(always)]
    fn plus(&self, cost: u64) -> MeterWrite {
        Buckets {
            current: self.buckets.current + cost,
            ..self.buckets
        }
        .write()
    }
}
