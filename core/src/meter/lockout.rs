//! Lock-outs: a first-hit window that locks when it is used up.
//!
//! The stored numbers are the fields of [`Lockout`] from `used` on. A window's own lock joins the
//! count of earlier ones only when the next window opens, so lifting it has nothing to undo.

use super::format::{INSTANT_LIMIT, Kind, MeterWrite, Stored};
use super::gauge::{Correction, Gauge, Verdict, corrected, is_from_the_future, take};
use crate::fault::Fault;
use crate::{Charge, Charged, Refund, UnixMillis};

/// After this many doublings, a lock of one millisecond is longer than any cap.
const MAX_DOUBLINGS: u64 = 42;

/// The settings that travel with a charge.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    limit: u64,
    period: i64,
    lock: i64,
    max_lock: i64,
}

impl Terms {
    pub(super) fn new(limit: u64, period_ms: u64, lock_ms: u64, max_lock_ms: u64) -> Self {
        Self {
            limit,
            period: period_ms.cast_signed(),
            lock: lock_ms.cast_signed(),
            max_lock: max_lock_ms.cast_signed(),
        }
    }

    /// How long a lock is remembered after it ends. Only doubling needs that.
    fn memory(&self) -> i64 {
        if self.max_lock > self.lock {
            self.max_lock
        } else {
            0
        }
    }

    fn lock_after(&self, earlier_locks: u64) -> i64 {
        let factor = 1 << earlier_locks.min(MAX_DOUBLINGS);
        self.lock.saturating_mul(factor).min(self.max_lock)
    }
}

/// One window. An instant that does not apply is zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Lockout {
    generation: u64,
    end: UnixMillis,
    pub(super) used: u64,
    window_end: UnixMillis,
    pub(super) locked_until: UnixMillis,
    /// The serial of the charge that locked it.
    locker: u64,
    earlier_locks: u64,
    /// When the earlier locks are forgotten, unless this window is locked by then.
    forgotten_at: UnixMillis,
}

impl Lockout {
    pub(super) fn read(value: Option<&[u8]>, now: UnixMillis) -> Result<Option<Self>, Fault> {
        let Some(Stored {
            generation,
            end,
            numbers:
                [
                    used,
                    window_end,
                    locked_until,
                    locker,
                    earlier_locks,
                    forgotten_at,
                ],
        }) = Stored::read(Kind::Lockout, value, now)?
        else {
            return Ok(None);
        };
        if window_end.max(locked_until).max(forgotten_at) >= INSTANT_LIMIT {
            return Err(Fault::Unreadable);
        }
        Ok(Some(Self {
            generation,
            end,
            used,
            window_end: window_end.cast_signed(),
            locked_until: locked_until.cast_signed(),
            locker,
            earlier_locks,
            forgotten_at: forgotten_at.cast_signed(),
        }))
    }

    /// When the window and its lock are both over.
    pub(super) fn over_at(&self) -> UnixMillis {
        self.window_end.max(self.locked_until)
    }

    fn is_locked(&self) -> bool {
        self.locked_until > 0
    }

    /// The window that opens at `now`, after this one.
    fn next(&self, terms: &Terms, now: UnixMillis, generation: u64) -> Self {
        let (earlier_locks, forgotten_at) = match self.is_locked() {
            true => (MAX_DOUBLINGS.min(self.earlier_locks + 1), self.end),
            false => (self.earlier_locks, self.forgotten_at),
        };
        Self {
            generation,
            window_end: now + terms.period,
            earlier_locks,
            // It can only be later than this if the clock has stepped back, or the cap was lowered.
            forgotten_at: forgotten_at.min(now + terms.memory()),
            ..Self::default()
        }
    }

    /// The window after the charge `serial` has raised its usage to `used`.
    fn raised_to(mut self, used: u64, serial: u64, terms: &Terms, now: UnixMillis) -> Self {
        self.used = used;
        if used >= terms.limit && !self.is_locked() {
            if self.forgotten_at <= now {
                (self.earlier_locks, self.forgotten_at) = (0, 0);
            }
            self.locked_until = self
                .window_end
                .max(now + terms.lock_after(self.earlier_locks));
            self.locker = serial;
        }
        self
    }

    fn write(&self, terms: &Terms) -> MeterWrite {
        let end = match self.is_locked() {
            true => self.locked_until + terms.memory(),
            false => self.window_end.max(self.forgotten_at),
        };
        let numbers = [
            self.used,
            self.window_end.cast_unsigned(),
            self.locked_until.cast_unsigned(),
            self.locker,
            self.earlier_locks,
            self.forgotten_at.cast_unsigned(),
        ];
        Stored {
            generation: self.generation,
            end,
            numbers,
        }
        .write(Kind::Lockout)
    }
}

/// A running window, and the charge that is tried on it.
struct Attempt {
    window: Lockout,
    terms: Terms,
    now: UnixMillis,
    serial: u64,
}

impl Attempt {
    fn admitted(&self, cost: u64) -> Lockout {
        let used = self.used() + cost;
        self.window
            .raised_to(used, self.serial, &self.terms, self.now)
    }
}

#[inline(never)]
pub(super) fn charge(
    charge: &Charge<'_>,
    terms: Terms,
    now: UnixMillis,
    value: Option<&[u8]>,
    verdict: &mut Verdict<'_>,
) -> Result<(), Fault> {
    // A short window must not let a small step of the clock lift a long lock.
    let tolerance = terms.period.max(terms.lock);
    let stored = Lockout::read(value, now)?
        .filter(|stored| !is_from_the_future(stored.window_end - terms.period, now, tolerance))
        .unwrap_or_default();
    let attempt = Attempt {
        window: match now < stored.over_at() {
            true => stored,
            false => stored.next(&terms, now, charge.nonce),
        },
        terms,
        now,
        serial: charge.nonce,
    };
    take(&attempt, terms.limit, charge, verdict)?;
    if let (Charged::Admitted { usage, ticket }, Some(_)) = (&mut verdict.outcome, &verdict.write) {
        // The charge may have locked it, and the key may outlast the lock.
        usage.reset_at = attempt.admitted(charge.cost).over_at();
        ticket.anchor = usage.reset_at;
    }
    Ok(())
}

pub(super) fn correct(
    refund: &Refund<'_>,
    terms: Terms,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<Correction>, Fault> {
    let (ticket, lapses_at) = (refund.ticket, refund.ticket.anchor);
    let Some(mut window) = Lockout::read(value, now)?
        .filter(|window| ticket.is_open(window.generation, lapses_at.min(window.over_at()), now))
    else {
        return Ok(None);
    };
    window.used = corrected(window.used, refund)?;
    if refund.actual > refund.cost {
        window = window.raised_to(window.used, ticket.serial, &terms, now);
    } else if refund.actual < refund.cost
        && window.locker == ticket.serial
        && window.used < terms.limit
    {
        (window.locked_until, window.locker) = (0, 0);
    }
    if window.used == 0 && !window.is_locked() {
        // The next charge is a first hit again.
        window.window_end = 0;
    }
    let write = Some(window.write(&terms)).filter(|write| now < write.end());
    Ok(Some(Correction { write, lapses_at }))
}

impl Gauge for Attempt {
    fn generation(&self) -> u64 {
        self.window.generation
    }

    /// A lock leaves no room, even under a higher limit.
    fn used(&self) -> u64 {
        match self.window.is_locked() {
            true => self.window.used.max(self.terms.limit),
            false => self.window.used,
        }
    }

    fn falls_to(&self, _level: u64) -> UnixMillis {
        self.window.over_at()
    }

    fn reset_at(&self) -> UnixMillis {
        self.window.over_at()
    }

    fn anchor(&self) -> UnixMillis {
        self.window.over_at()
    }

    fn plus(&self, cost: u64) -> MeterWrite {
        self.admitted(cost).write(&self.terms)
    }
}
