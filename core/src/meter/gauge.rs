//! What all algorithms share. Each is a [`Gauge`], and charging is the same for all.

use super::format::MeterWrite;
use crate::bounds::MAX_COUNT;
use crate::fault::Fault;
use crate::{Charge, Charged, Refund, Ticket, UnixMillis, Usage};

/// A meter as it stands at one instant.
pub(super) trait Gauge {
    fn generation(&self) -> u64;

    /// The usage, rounded up to a whole cost.
    fn used(&self) -> u64;

    /// The first instant at which the usage, which is above `level`, no longer is.
    fn falls_to(&self, level: u64) -> UnixMillis;

    /// See [`Usage::reset_at`].
    fn reset_at(&self) -> UnixMillis;

    /// See [`Ticket::anchor`].
    fn anchor(&self) -> UnixMillis;

    /// The meter with `cost` added.
    fn plus(&self, cost: u64) -> MeterWrite;
}

/// Where the result of a charge goes. It is filled in where it is wanted, since moving it would
/// take as long as working it out.
pub(crate) struct Verdict<'a> {
    pub(crate) outcome: &'a mut Charged,
    /// The meter to store, if the charge changed it. It starts empty.
    pub(crate) write: &'a mut Option<MeterWrite>,
}

#[inline]
pub(super) fn take(
    gauge: &impl Gauge,
    limit: u64,
    charge: &Charge<'_>,
    verdict: &mut Verdict<'_>,
) -> Result<(), Fault> {
    let (used, cost) = (gauge.used().min(MAX_COUNT), charge.cost);
    if gauge.used() + cost > limit {
        if !charge.force {
            let usage = Usage::new(limit, used, gauge.reset_at());
            let retry_at = limit.checked_sub(cost).map(|level| gauge.falls_to(level));
            *verdict.outcome = Charged::Denied { usage, retry_at };
            return Ok(());
        }
        in_range(used + cost)?;
    }
    let reset_at = match cost {
        0 => gauge.reset_at(),
        _ => verdict.write.get_or_insert_with(|| gauge.plus(cost)).end(),
    };
    *verdict.outcome = Charged::Admitted {
        usage: Usage::new(limit, used + cost, reset_at),
        ticket: Ticket {
            generation: gauge.generation(),
            anchor: gauge.anchor(),
            serial: charge.nonce,
        },
    };
    Ok(())
}

/// What a refund makes of the meter that still holds its charge.
pub(crate) struct Correction {
    /// The meter to store, or `None` if nothing is left of it.
    pub(crate) write: Option<MeterWrite>,
    /// When the ticket lapses.
    pub(crate) lapses_at: UnixMillis,
}

impl Ticket {
    /// Whether the ticket charged this generation, and the time to correct that has not run out.
    pub(super) fn is_open(&self, generation: u64, lapses_at: UnixMillis, now: UnixMillis) -> bool {
        self.generation == generation && now < lapses_at
    }
}

/// `count` with a charge's cost replaced by its actual one.
pub(super) fn corrected(count: u64, refund: &Refund<'_>) -> Result<u64, Fault> {
    in_range((count + refund.actual).saturating_sub(refund.cost))
}

#[inline]
pub(super) fn in_range(count: u64) -> Result<u64, Fault> {
    (count <= MAX_COUNT).then_some(count).ok_or(Fault::Overflow)
}

/// Whether a meter that starts at `start` was written before the clock stepped far back.
#[inline]
pub(super) fn is_from_the_future(start: UnixMillis, now: UnixMillis, period: i64) -> bool {
    start - now > period
}

/// `(a * b + c) / divisor` and its remainder, exactly. The quotient saturates.
#[inline]
pub(super) fn mul_add_div(a: u64, b: u64, c: u64, divisor: u64) -> (u64, u64) {
    let dividend = u128::from(a) * u128::from(b) + u128::from(c);
    // A 128-bit division is a library call, and only very large limits need it.
    match u64::try_from(dividend) {
        Ok(dividend) => (dividend / divisor, dividend % divisor),
        Err(_) => {
            let divisor = u128::from(divisor);
            (
                u64::try_from(dividend / divisor).unwrap_or(u64::MAX),
                (dividend % divisor) as u64,
            )
        }
    }
}
