//! The keys of one call, with their shards locked, and committing to them.

use std::cell::Cell;
use std::hint::spin_loop;

use counterstore_core::UnixMillis;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::Engine;
use super::budget::Growth;
use super::count::Count;
use super::key::{Key, shard_of};
use super::row::Row;
use super::shard::Shard;
use super::table::Table;

/// Keys go by the positions in which they were given.
pub(super) struct Locked<'e, 'a, T: Table, C: Count> {
    engine: &'e Engine<T>,
    keys: C::Each<Held<'a>>,
    /// In ascending order. Keys that share a shard leave the last places empty.
    shards: C::Each<Option<MutexGuard<'e, Shard<T>>>>,
}

pub(super) struct Held<'a> {
    key: Key<'a>,
    shard: usize,
    /// That shard's place in `shards`.
    place: usize,
    /// Known once it is [found](Locked::find), and good until a row is inserted.
    slot: Cell<Option<usize>>,
}

impl<'e, 'a, T: Table, C: Count> Locked<'e, 'a, T, C> {
    /// Every caller locks its shards in ascending order, so no two can wait for each other.
    #[inline]
    pub(super) fn new(engine: &'e Engine<T>, count: C, key: impl Fn(usize) -> Key<'a>) -> Self {
        let mut wanted = 0_u64;
        let mut keys = count.each(
            #[inline(always)]
            |position| {
                let key = key(position);
                let (shard, slot) = (shard_of(key.hash), Cell::new(None));
                wanted |= 1 << shard;
                Held {
                    key,
                    shard,
                    place: 0,
                    slot,
                }
            },
        );
        let shards = count.each(|place| {
            let number = wanted.trailing_zeros() as usize;
            let shard = engine.shards.get(number)?;
            wanted &= wanted - 1;
            for held in keys.as_mut().iter_mut().filter(|held| held.shard == number) {
                held.place = place;
            }
            Some(shard.0.try_lock().unwrap_or_else(|| wait_for(&shard.0)))
        });
        Self {
            engine,
            keys,
            shards,
        }
    }

    /// Looks up the key's row, expired or not. It comes before any other use of the key.
    #[inline(always)]
    pub(super) fn find(&self, position: usize) -> Option<&Row> {
        let held = &self.keys.as_ref()[position];
        let shard = self.shards.as_ref()[held.place].as_ref()?;
        let (slot, row) = shard.table.find(&held.key)?;
        held.slot.set(Some(slot));
        Some(row)
    }

    #[inline]
    pub(super) fn key(&self, position: usize) -> Key<'a> {
        self.keys.as_ref()[position].key
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key<'a>> + Clone {
        self.keys.as_ref().iter().map(|held| &held.key)
    }

    /// The key's row, expired or not.
    #[inline]
    pub(super) fn row(&self, position: usize) -> Option<&Row> {
        let held = &self.keys.as_ref()[position];
        let shard = self.shards.as_ref()[held.place].as_ref()?;
        shard.table.get(held.slot.get()?)
    }

    pub(super) fn weight(&self, position: usize) -> u64 {
        self.row(position).map_or(0, T::weight)
    }

    /// See [`Budget::settle`](super::budget::Budget::settle).
    pub(super) fn settle(&self, growth: Growth, may_evict: bool) -> bool {
        self.engine.budget.0.settle(growth, may_evict)
    }

    /// Changes the key's row where it lies.
    #[inline]
    pub(super) fn edit(&mut self, position: usize, edit: impl FnOnce(&mut Row)) {
        let held = &self.keys.as_ref()[position];
        if let Some(shard) = &mut self.shards.as_mut()[held.place]
            && let Some(row) = held.slot.get().and_then(|slot| shard.table.get_mut(slot))
        {
            edit(row);
            let due = row.due();
            self.engine.note(shard, held.shard, due);
        }
    }

    /// Changes the key's row so that its weight may change too.
    pub(super) fn resize(&mut self, position: usize, edit: impl FnOnce(&mut Row)) {
        let before = self.weight(position);
        self.edit(position, edit);
        if self.weight(position) != before {
            self.with_slot(position, T::reweigh);
        }
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.with_slot(position, |table, slot| drop(table.remove(slot)));
        self.keys.as_ref()[position].slot.set(None);
    }

    /// Stores whole rows. It comes last, since an insertion may move the others.
    pub(super) fn put_all(&mut self, rows: impl IntoIterator<Item = (usize, Row)>) {
        let mut new = SmallVec::<[_; 2]>::new();
        for (position, row) in rows {
            match self.keys.as_ref()[position].slot.get() {
                Some(_) => self.resize(position, |old| *old = row),
                None => new.push((position, row)),
            }
        }
        for (position, row) in new {
            let held = &self.keys.as_ref()[position];
            if let Some(shard) = &mut self.shards.as_mut()[held.place] {
                self.engine.note(shard, held.shard, row.due());
                shard.insert(held.key.hash, row);
            }
        }
    }

    fn with_slot(&mut self, position: usize, change: impl FnOnce(&mut T, usize)) {
        let Held { place, slot, .. } = &self.keys.as_ref()[position];
        if let (Some(shard), Some(slot)) = (&mut self.shards.as_mut()[*place], slot.get()) {
            change(&mut shard.table, slot);
        }
    }
}

/// Left to itself, the mutex asks again at once, and each look takes its cache line from the holder.
/// Longer pauses let two threads make about a quarter more calls.
#[cold]
fn wait_for<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    let after_a_pause = |spins| {
        (0..spins).for_each(|_| spin_loop());
        (!lock.is_locked()).then(|| lock.try_lock())?
    };
    let spun = [16, 32, 64, 128, 128].into_iter().find_map(after_a_pause);
    spun.unwrap_or_else(|| lock.lock())
}

impl<T: Table> Engine<T> {
    /// Tells the sweep that a row of `shard`, which has this `number`, is due then.
    #[inline]
    fn note(&self, shard: &mut Shard<T>, number: usize, due: UnixMillis) {
        // The schedule is never later than what the shard has noted.
        if shard.note(due) {
            self.schedule.note(number, due);
        }
    }
}
