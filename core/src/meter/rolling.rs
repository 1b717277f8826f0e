//! Rolling limits: a log of the admitted charges, each of which counts for one period.
//!
//! Once the log has [`EXACT_ENTRIES`], a new entry ends that fraction of a period late, and the
//! charges that follow within that time join it. So at most 258 more fit, whatever the traffic.

use super::format::{Kind, MeterWrite};
use super::gauge::{Correction, Gauge, Verdict, corrected, is_from_the_future, take};
use super::log::{self, Entry};
use crate::fault::Fault;
use crate::{Charge, Refund, UnixMillis};

const EXACT_ENTRIES: usize = 256;

/// The only number in the head is the total.
pub(super) type Log<'a> = log::Log<'a, 1, { log::PLAIN }>;

struct Rolling<'a> {
    log: Log<'a>,
    /// When a charge made now stops counting.
    due: UnixMillis,
}

#[inline(never)]
pub(super) fn charge(
    charge: &Charge<'_>,
    limit: u64,
    period_ms: u64,
    now: UnixMillis,
    value: Option<&[u8]>,
    verdict: &mut Verdict<'_>,
) -> Result<(), Fault> {
    let period = period_ms.cast_signed();
    let log = Log::read(Kind::Rolling, value, now)?
        .filter(|log| !is_from_the_future(log.head.end - period, now, period))
        .unwrap_or(Log::empty(charge.nonce, now));
    let due = match now + period {
        exact if exact <= log.head.end => log.head.end,
        exact if log.len() < EXACT_ENTRIES => exact,
        exact => exact + period / EXACT_ENTRIES as i64,
    };
    take(&Rolling { log, due }, limit, charge, verdict)
}

pub(super) fn correct(
    refund: &Refund<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<Correction>, Fault> {
    let lapses_at = refund.ticket.anchor;
    let Some((log, index)) = Log::read(Kind::Rolling, value, now)?
        .filter(|log| log.head.generation == refund.ticket.generation)
        .and_then(|log| Some((log, log.position(|entry| entry.end == lapses_at)?)))
    else {
        return Ok(None);
    };
    let amount = corrected(log.entry(index).amount, refund)?;
    let write = log.with_amount(Kind::Rolling, index, amount)?;
    Ok(Some(Correction { write, lapses_at }))
}

impl Gauge for Rolling<'_> {
    fn generation(&self) -> u64 {
        self.log.head.generation
    }

    fn used(&self) -> u64 {
        self.log.total()
    }

    fn falls_to(&self, level: u64) -> UnixMillis {
        self.log.falls_to(level)
    }

    fn reset_at(&self) -> UnixMillis {
        self.log.head.end
    }

    fn anchor(&self) -> UnixMillis {
        self.due
    }

    fn plus(&self, cost: u64) -> MeterWrite {
        let joined = (self.due == self.log.head.end).then(|| self.log.len() - 1);
        let entry = Entry {
            end: self.due,
            amount: cost + joined.map_or(0, |last| self.log.entry(last).amount),
            serial: 0,
        };
        self.log.with(Kind::Rolling, entry, joined)
    }
}
