//! Charges: lock, read the clock, decide, find room, commit.

use counterstore_core::charges::{ChargeReply, Charges, Meters, SubjectCharge};
use counterstore_core::driver::{Fault, MeterWrite};
use counterstore_core::{Result, UnixMillis};
use smallvec::SmallVec;

use super::Engine;
use super::budget::{Growth, Purpose};
use super::count::{Count, Exactly};
use super::key::Text;
use super::locked::Locked;
use super::row::Row;
use super::sweep::Stop;
use super::table::Table;

impl<T: Table> Engine<T> {
    #[inline]
    pub(crate) fn charge(&self, charges: &Charges<'_>, reply: &mut ChargeReply) -> Result<()> {
        if charges.id().is_some() {
            // An id's record is part of a list's semantics.
            return charges.with_list(|list| reply.read(&self.apply(list)?));
        }
        self.with_room(|may_evict| match charges.each().len() {
            1 => self.try_to_charge(Exactly::<1>, charges, reply, may_evict),
            2 => self.try_to_charge(Exactly::<2>, charges, reply, may_evict),
            3 => self.try_to_charge(Exactly::<3>, charges, reply, may_evict),
            4 => self.try_to_charge(Exactly::<4>, charges, reply, may_evict),
            count => self.try_to_charge(count, charges, reply, may_evict),
        })
    }

    #[inline(never)]
    fn try_to_charge(
        &self,
        count: impl Count,
        charges: &Charges<'_>,
        reply: &mut ChargeReply,
        may_evict: bool,
    ) -> Result<(), Stop> {
        let (each, mut writes) = (charges.each(), count.each(|_| None));
        let locked = Locked::new(self, count, |position| {
            let charge = &each[position];
            let tag = charge.subject().tag().as_bytes();
            self.hasher.key(Text::Tagged(charge.pattern(), tag))
        });
        let rows = count.each(
            #[inline(always)]
            |position| locked.find(position),
        );
        // After the rows are asked for, so that the two waits overlap.
        let now = self.time.now();
        let found = Found {
            rows,
            locked: &locked,
            now,
        };
        if !charges.evaluate(now, &found, reply, writes.as_mut())? {
            return Ok(());
        }
        let writes = Writes {
            each,
            writes: writes.as_ref(),
        };
        let all_fit = writes.iter().all(|(at, write)| found.has_room(at, write));
        drop(found);
        if !all_fit {
            return writes.make_rows(locked, now, may_evict);
        }
        writes.overwrite(locked);
        Ok(())
    }
}

/// The rows of a call's meters, by the positions of their charges.
struct Found<'l, 'e, 'a, T: Table, C: Count> {
    rows: C::Each<Option<&'l Row>>,
    locked: &'l Locked<'e, 'a, T, C>,
    now: UnixMillis,
}

impl<T: Table, C: Count> Found<'_, '_, '_, T, C> {
    #[inline]
    fn has_room(&self, position: usize, write: &MeterWrite) -> bool {
        let old = self.rows.as_ref()[position].and_then(Row::value);
        old.is_some_and(|old| old.len() == write.value().len())
    }
}

impl<T: Table, C: Count> Meters for Found<'_, '_, '_, T, C> {
    #[inline]
    fn value(&self, charge: usize) -> Result<Option<&[u8]>, Fault> {
        let live = self.rows.as_ref()[charge].filter(|row| self.now < row.deadline());
        live.map(|row| row.value().ok_or(Fault::NotThisMeter))
            .transpose()
    }

    #[inline]
    fn share_a_key(&self, charge: usize, other: usize) -> bool {
        self.locked.key(charge) == self.locked.key(other)
    }
}

/// The meters to store, by the positions of their charges.
#[derive(Clone, Copy)]
struct Writes<'a> {
    each: &'a [SubjectCharge<'a>],
    writes: &'a [Option<MeterWrite>],
}

impl<'a> Writes<'a> {
    #[inline]
    fn iter(self) -> impl Iterator<Item = (usize, &'a MeterWrite)> {
        (0..self.writes.len()).filter_map(move |at| Some((at, self.writes[at].as_ref()?)))
    }

    /// Stores meters that all fit their rows.
    #[inline]
    fn overwrite(self, mut locked: Locked<'_, '_, impl Table, impl Count>) {
        for (position, write, kept_minutes) in self.with_minutes_to_keep() {
            locked.edit(position, |row| {
                row.overwrite(write.value(), write.end());
                row.keep_for(kept_minutes);
            });
        }
    }

    /// Stores meters in new rows, if there is room for them.
    #[cold]
    fn make_rows<T: Table>(
        self,
        mut locked: Locked<'_, '_, T, impl Count>,
        now: UnixMillis,
        may_evict: bool,
    ) -> Result<(), Stop> {
        let (mut growth, mut rows) = (Growth::default(), SmallVec::<[_; 2]>::new());
        for (position, write, kept_minutes) in self.with_minutes_to_keep() {
            let mut row = Row::with_value(locked.key(position).text, write.value(), write.end());
            row.keep_for(kept_minutes);
            let is_a_live_sibling = |other| {
                self.are_siblings(position, other)
                    && locked.row(other).is_some_and(|row| now < row.deadline())
            };
            let is_known =
                locked.row(position).is_some() || (0..self.each.len()).any(is_a_live_sibling);
            let purpose = match is_known {
                true => Purpose::Upkeep,
                false => Purpose::NewKey,
            };
            growth.add(locked.weight(position), T::weight(&row), purpose);
            rows.push((position, row));
        }
        if !locked.settle(growth, may_evict) {
            return Err(growth.into());
        }
        locked.put_all(rows);
        Ok(())
    }

    /// A subject keeps the room for all its meters until its last one has about a minute to run.
    /// So a full store still serves it when its shortest window starts again.
    #[inline]
    fn with_minutes_to_keep(self) -> impl Iterator<Item = (usize, &'a MeterWrite, u16)> {
        // Siblings mostly follow each other, and then share one search.
        let (mut first, mut last_end) = (None, 0);
        self.iter().map(
            #[inline(always)]
            move |(position, write)| {
                if first.is_none_or(|first| !self.are_siblings(first, position)) {
                    (first, last_end) = (Some(position), write.end());
                    for (other, its_write) in self.iter() {
                        if its_write.end() > last_end && self.are_siblings(position, other) {
                            last_end = its_write.end();
                        }
                    }
                }
                let minutes = (last_end - write.end()) / 60_000;
                (position, write, minutes.try_into().unwrap_or(u16::MAX))
            },
        )
    }

    /// Whether two charges are of one limiter and one subject.
    #[inline]
    fn are_siblings(self, one: usize, other: usize) -> bool {
        let (one, other) = (&self.each[one], &self.each[other]);
        one.pattern().is_sibling_of(other.pattern())
            && (std::ptr::eq(one.subject(), other.subject()) || one.subject() == other.subject())
    }
}
