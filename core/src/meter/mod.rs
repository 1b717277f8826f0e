//! The algorithms, apart from storage: from a meter's bytes to an outcome and its next bytes.

mod describe;
pub(crate) mod format;
mod gauge;
mod gcra;
mod in_flight;
mod lockout;
mod log;
mod quota;
mod rolling;
mod sliding;
#[cfg(test)]
mod tests;
mod window;

use crate::fault::Fault;
use crate::{Charge, Charged, Meter, Refund, Refunded, UnixMillis};
use gauge::take;
use gcra::Gcra;
use sliding::Sliding;
use window::Window;

pub use describe::{Description, describe};
use format::MeterWrite;
pub(crate) use gauge::{Correction, Verdict};
pub(crate) use in_flight::renew;
pub(crate) use quota::{QuotaWrite, grant};

/// Decides `charge` against `value`, the live plain value at its key if there is one.
pub(crate) fn charge(
    charge: &Charge<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
    mut verdict: Verdict<'_>,
) -> Result<(), Fault> {
    let (nonce, verdict) = (charge.nonce, &mut verdict);
    match charge.meter {
        Meter::Calendar { limit, start, end } => {
            let window = Window::open(value, now, end - start, end, nonce)?;
            *verdict.outcome = Charged::OutsideWindow;
            match (start..end).contains(&now) {
                true => take(&window, limit, charge, verdict),
                false => Ok(()),
            }
        }
        Meter::FirstHit { limit, period_ms } => {
            let length = period_ms.cast_signed();
            let window = Window::open(value, now, length, now + length, nonce)?;
            take(&window, limit, charge, verdict)
        }
        Meter::Sliding { limit, period_ms } => {
            let buckets = Sliding::open(value, now, period_ms, nonce)?;
            take(&buckets, limit, charge, verdict)
        }
        Meter::Gcra {
            amount,
            period_ms,
            burst,
        } => {
            let bucket = Gcra::open(value, now, amount, period_ms, nonce)?;
            take(&bucket, burst, charge, verdict)
        }
        Meter::Quota => quota::charge(charge, now, value, verdict),
        Meter::Rolling { limit, period_ms } => {
            rolling::charge(charge, limit, period_ms, now, value, verdict)
        }
        Meter::Lockout {
            limit,
            period_ms,
            lock_ms,
            max_lock_ms,
        } => {
            let terms = lockout::Terms::new(limit, period_ms, lock_ms, max_lock_ms);
            lockout::charge(charge, terms, now, value, verdict)
        }
        Meter::InFlight { limit, lease_ms } => {
            in_flight::charge(charge, limit, lease_ms, now, value, verdict)
        }
    }
}

/// Does what [`charge`] does, and returns the outcome with the meter to store.
pub(crate) fn charged(
    asked: &Charge<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<(Charged, Option<MeterWrite>), Fault> {
    let mut result = (Charged::Unloaded, None);
    let (outcome, write) = (&mut result.0, &mut result.1);
    charge(asked, now, value, Verdict { outcome, write })?;
    Ok(result)
}

/// Corrects the refund's charge where it was counted, or gives `None` if its ticket has lapsed.
pub(crate) fn correct(
    refund: &Refund<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<Correction>, Fault> {
    match refund.meter {
        Meter::Calendar { .. } | Meter::FirstHit { .. } => window::correct(refund, now, value),
        Meter::Sliding { period_ms, .. } => sliding::correct(refund, period_ms, now, value),
        Meter::Gcra {
            amount, period_ms, ..
        } => gcra::correct(refund, amount, period_ms, now, value),
        Meter::Quota => quota::correct(refund, now, value),
        Meter::Rolling { .. } => rolling::correct(refund, now, value),
        Meter::Lockout {
            limit,
            period_ms,
            lock_ms,
            max_lock_ms,
        } => {
            let terms = lockout::Terms::new(limit, period_ms, lock_ms, max_lock_ms);
            lockout::correct(refund, terms, now, value)
        }
        Meter::InFlight { .. } => in_flight::correct(refund, now, value),
    }
}

/// Records the excess, if there is one, of a refund whose ticket has lapsed.
pub(crate) fn charge_late(
    refund: &Refund<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<(Refunded, Option<MeterWrite>), Fault> {
    let excess = Charge {
        key: refund.key,
        meter: refund.meter,
        cost: refund.actual.saturating_sub(refund.cost),
        nonce: refund.nonce,
        force: true,
    };
    if excess.cost == 0 || matches!(refund.meter, Meter::InFlight { .. }) {
        return Ok((Refunded::Lapsed, None));
    }
    let write = match refund.meter {
        Meter::Quota => quota::add_late(refund, excess.cost, now, value)?,
        _ => charged(&excess, now, value)?.1,
    };
    Ok(match write {
        Some(_) => (Refunded::ChargedLate, write),
        None => (Refunded::OutsideWindow, None),
    })
}
