//! The algorithms, apart from storage. Each is a [`Gauge`]; charging is the same for all.

pub(crate) mod format;
mod gcra;
mod quota;
mod sliding;
mod window;

use crate::bounds::MAX_COUNT;
use crate::driver::Fault;
use crate::{Charge, Charged, Meter, Refund, Ticket, UnixMillis, Usage};
use gcra::Gcra;
use quota::Quota;
use sliding::Sliding;
use window::Window;

pub use format::MeterWrite;
pub(crate) use quota::{QuotaWrite, grant};

/// A meter as it stands at one instant.
trait Gauge {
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

type Charging = (Charged, Option<MeterWrite>);

#[inline(always)]
pub(crate) fn charge(
    charge: &Charge<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Charging, Fault> {
    let nonce = charge.nonce;
    Ok(match charge.meter {
        Meter::Calendar { limit, start, end } => {
            let window = Window::open(value, now, end - start, end, nonce)?;
            match (start..end).contains(&now) {
                true => take(&window, limit, charge),
                false => (Charged::OutsideWindow, None),
            }
        }
        Meter::FirstHit { limit, period_ms } => {
            let length = period_ms.cast_signed();
            take(
                &Window::open(value, now, length, now + length, nonce)?,
                limit,
                charge,
            )
        }
        Meter::Sliding { limit, period_ms } => {
            take(&Sliding::open(value, now, period_ms, nonce)?, limit, charge)
        }
        Meter::Gcra {
            amount,
            period_ms,
            burst,
        } => take(
            &Gcra::open(value, now, amount, period_ms, nonce)?,
            burst,
            charge,
        ),
        Meter::Quota => quota::charge(charge, now, value)?,
    })
}

#[inline(always)]
fn take(gauge: &impl Gauge, limit: u64, charge: &Charge<'_>) -> Charging {
    let (used, cost) = (gauge.used(), charge.cost);
    if used + cost > limit {
        let remaining = limit.saturating_sub(used);
        let usage = Usage {
            limit,
            remaining,
            reset_at: gauge.reset_at(),
        };
        let retry_at = limit.checked_sub(cost).map(|level| gauge.falls_to(level));
        return (Charged::Denied { usage, retry_at }, None);
    }
    let ticket = Ticket {
        generation: gauge.generation(),
        anchor: gauge.anchor(),
        serial: charge.nonce,
    };
    let admitted = |reset_at| {
        let usage = Usage {
            limit,
            remaining: limit - used - cost,
            reset_at,
        };
        Charged::Admitted { usage, ticket }
    };
    if cost == 0 {
        return (admitted(gauge.reset_at()), None);
    }
    let write = gauge.plus(cost);
    (admitted(write.expires_at()), Some(write))
}

/// A ticket that has not lapsed, with the meter that it charged.
pub(crate) struct OpenTicket<'a> {
    pub(crate) lapses_at: UnixMillis,
    refund: &'a Refund<'a>,
    meter: Refundable,
}

enum Refundable {
    Window(Window),
    Sliding(sliding::Buckets),
    Gcra(Gcra),
    Quota(Quota),
}

pub(crate) fn open_ticket<'a>(
    refund: &'a Refund<'a>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<OpenTicket<'a>>, Fault> {
    let Ticket {
        generation, anchor, ..
    } = refund.ticket;
    let found = match refund.meter {
        Meter::Calendar { .. } | Meter::FirstHit { .. } => Window::read(value, now)?
            .map(|window| (window.generation(), anchor, Refundable::Window(window))),
        Meter::Sliding { period_ms, .. } => sliding::Buckets::read(value, now, period_ms)?
            .filter(|buckets| buckets.holds(anchor))
            .map(|buckets| {
                (
                    buckets.generation,
                    buckets.end_of(anchor),
                    Refundable::Sliding(buckets),
                )
            }),
        Meter::Gcra {
            amount, period_ms, ..
        } => Gcra::read(value, now, amount, period_ms)?.map(|gcra| {
            (
                gcra.generation(),
                gcra.drained_at(refund),
                Refundable::Gcra(gcra),
            )
        }),
        Meter::Quota => Quota::read(value, now)?
            .map(|quota| (quota.generation(), anchor, Refundable::Quota(quota))),
    };
    Ok(found
        .filter(|&(found, lapses_at, _)| found == generation && now < lapses_at)
        .map(|(_, lapses_at, meter)| OpenTicket {
            lapses_at,
            refund,
            meter,
        }))
}

impl OpenTicket<'_> {
    /// The meter with the charge corrected, or `None` if that ends it.
    pub(crate) fn settle(&self) -> Result<Option<MeterWrite>, Fault> {
        match &self.meter {
            Refundable::Window(window) => window.settle(self.refund),
            Refundable::Sliding(buckets) => buckets.settle(self.refund).map(Some),
            Refundable::Gcra(gcra) => gcra.settle(self.refund).map(Some),
            Refundable::Quota(quota) => quota.settle(self.refund).map(Some),
        }
    }
}

/// `count` with a charge's cost replaced by its actual one.
fn corrected(count: u64, refund: &Refund<'_>) -> Result<u64, Fault> {
    let count = (count + refund.actual).saturating_sub(refund.cost);
    (count <= MAX_COUNT).then_some(count).ok_or(Fault::Overflow)
}

/// Whether a meter that starts at `start` was written before the clock stepped far back.
#[inline(always)]
fn is_from_the_future(start: UnixMillis, now: UnixMillis, period: i64) -> bool {
    start - now > period
}

/// `(a * b + c) / divisor` and its remainder, exactly. The quotient saturates.
#[inline(always)]
fn mul_add_div(a: u64, b: u64, c: u64, divisor: u64) -> (u64, u64) {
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
