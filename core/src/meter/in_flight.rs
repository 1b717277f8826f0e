//! Calls in flight: a log of holders, each with its weight, its serial and the end of its lease.

use super::format::{Kind, MeterWrite};
use super::gauge::{Correction, Gauge, Verdict, is_from_the_future, take};
use super::log::{self, Entry};
use crate::bounds::MAX_HOLDERS;
use crate::fault::Fault;
use crate::{Charge, Refund, Renewed, Ticket, UnixMillis};

/// The numbers in the head are the total weight, and the latest time at which it was written.
///
/// That time shows a step of the clock. The leases' ends cannot, since their lengths may differ.
pub(super) type Holders<'a> = log::Log<'a, 2, { log::WITH_SERIAL }>;

impl<'a> Holders<'a> {
    /// The holders, unless they are from before the clock stepped back by more than a lease.
    fn current(
        value: Option<&'a [u8]>,
        now: UnixMillis,
        lease: i64,
    ) -> Result<Option<Self>, Fault> {
        let holders = Self::read(Kind::InFlight, value, now)?;
        Ok(holders.filter(|holders| !is_from_the_future(holders.written_at(), now, lease)))
    }

    fn written_at(&self) -> UnixMillis {
        self.head.numbers[1].cast_signed()
    }

    fn written(mut self, now: UnixMillis) -> Self {
        self.head.numbers[1] = self.written_at().max(now).cast_unsigned();
        self
    }

    /// The holders, and which of them has `ticket`.
    fn find(self, ticket: &Ticket) -> Option<(Self, usize)> {
        let index = self.position(|holder| holder.serial == ticket.serial)?;
        (self.head.generation == ticket.generation).then_some((self, index))
    }
}

/// The holders, and one who asks to join them.
struct Arrival<'a> {
    holders: Holders<'a>,
    lease_end: UnixMillis,
    serial: u64,
}

#[inline(never)]
pub(super) fn charge(
    charge: &Charge<'_>,
    limit: u64,
    lease_ms: u64,
    now: UnixMillis,
    value: Option<&[u8]>,
    verdict: &mut Verdict<'_>,
) -> Result<(), Fault> {
    let lease = lease_ms.cast_signed();
    let holders = Holders::current(value, now, lease)?.unwrap_or(Holders::empty(charge.nonce, now));
    let arrival = Arrival {
        holders: holders.written(now),
        lease_end: now + lease,
        serial: charge.nonce,
    };
    take(&arrival, limit, charge, verdict)?;
    match verdict.write {
        Some(_) if holders.len() >= MAX_HOLDERS => Err(Fault::TooManyHolders),
        _ => Ok(()),
    }
}

pub(crate) fn renew(
    ticket: &Ticket,
    lease_ms: u64,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<(Renewed, Option<MeterWrite>), Fault> {
    let lease = lease_ms.cast_signed();
    let holders = Holders::current(value, now, lease)?;
    let Some((holders, index)) = holders.and_then(|holders| holders.find(ticket)) else {
        return Ok((Renewed::Lost, None));
    };
    let renewed = Entry {
        end: now + lease,
        ..holders.entry(index)
    };
    let write = holders
        .written(now)
        .with(Kind::InFlight, renewed, Some(index));
    Ok((Renewed::Until(renewed.end), Some(write)))
}

/// The holder's weight becomes the actual cost, whatever it was, so a repeat changes nothing.
pub(super) fn correct(
    refund: &Refund<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<Correction>, Fault> {
    let holders = Holders::read(Kind::InFlight, value, now)?;
    let Some((holders, index)) = holders.and_then(|holders| holders.find(&refund.ticket)) else {
        return Ok(None);
    };
    Ok(Some(Correction {
        write: holders.with_amount(Kind::InFlight, index, refund.actual)?,
        lapses_at: holders.entry(index).end,
    }))
}

impl Gauge for Arrival<'_> {
    fn generation(&self) -> u64 {
        self.holders.head.generation
    }

    fn used(&self) -> u64 {
        self.holders.total()
    }

    fn falls_to(&self, level: u64) -> UnixMillis {
        self.holders.falls_to(level)
    }

    fn reset_at(&self) -> UnixMillis {
        self.holders.head.end
    }

    fn anchor(&self) -> UnixMillis {
        self.lease_end
    }

    fn plus(&self, cost: u64) -> MeterWrite {
        let holder = Entry {
            end: self.lease_end,
            amount: cost,
            serial: self.serial,
        };
        self.holders.with(Kind::InFlight, holder, None)
    }
}
