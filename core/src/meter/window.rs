//! Fixed windows, calendar or first-hit. The stored number is the usage.

use super::format::{Kind, Stored};
use super::{Gauge, MeterWrite, corrected, is_from_the_future};
use crate::driver::Fault;
use crate::{Refund, UnixMillis};

pub(super) struct Window(Stored<1>);

impl Window {
    #[inline(always)]
    pub(super) fn read(value: Option<&[u8]>, now: UnixMillis) -> Result<Option<Self>, Fault> {
        Ok(Stored::read(Kind::Window, value, now)?.map(Self))
    }

    /// The running window, whatever its end, or an empty one that ends at `end`.
    #[inline(always)]
    pub(super) fn open(
        value: Option<&[u8]>,
        now: UnixMillis,
        length: i64,
        end: UnixMillis,
        generation: u64,
    ) -> Result<Self, Fault> {
        Ok(Self::read(value, now)?
            .filter(|window| !is_from_the_future(window.0.end - length, now, length))
            .unwrap_or(Self(Stored {
                generation,
                end,
                numbers: [0],
            })))
    }

    /// An emptied window ends, so that the next charge is a first hit again.
    pub(super) fn settle(&self, refund: &Refund<'_>) -> Result<Option<MeterWrite>, Fault> {
        let used = corrected(self.used(), refund)?;
        Ok((used > 0).then(|| self.with_usage(used)))
    }

    #[inline(always)]
    fn with_usage(&self, used: u64) -> MeterWrite {
        Stored {
            numbers: [used],
            ..self.0
        }
        .write(Kind::Window)
    }
}

impl Gauge for Window {
    #[inline(always)]
    fn generation(&self) -> u64 {
        self.0.generation
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.0.numbers[0]
    }

    #[inline(always)]
    fn falls_to(&self, _level: u64) -> UnixMillis {
        self.0.end
    }

    #[inline(always)]
    fn reset_at(&self) -> UnixMillis {
        self.0.end
    }

    #[inline(always)]
    fn anchor(&self) -> UnixMillis {
        self.0.end
    }

    #[inline(always)]
    fn plus(&self, cost: u64) -> MeterWrite {
        self.with_usage(self.used() + cost)
    }
}
