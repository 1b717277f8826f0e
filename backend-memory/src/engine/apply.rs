//! Applying a list: lock, read the clock, evaluate, find room, commit.

use std::collections::BTreeMap;

use counterstore_core::driver::{self, Bytes, Change, Head, Records};
use counterstore_core::{List, Op, Reply, Result};
use smallvec::SmallVec;

use super::budget::{Claim, Purpose};
use super::contents::Fields;
use super::lock::Guard;
use super::{Engine, Key, NEVER, Size, Stored, Table};

impl<T: Table> Engine<T> {
    pub(crate) fn apply(&self, list: List<'_>) -> Result<Reply> {
        let budget = &self.budget.0;
        let mut evict = false;
        loop {
            let mut locked = Locked::new();
            locked.lock(self, list);
            let (reply, mut changes) = driver::evaluate(list, self.time.now(), &mut locked)?;
            let Growth {
                before,
                after,
                purpose,
            } = locked.growth(list, &changes);
            let bytes = after.saturating_sub(before);
            let claim = Claim { bytes, purpose };

            if bytes == 0 {
                budget.release(before - after);
            } else if evict && budget.may_evict_for(after) {
                budget.overdraw(bytes);
            } else if !budget.take(claim) {
                // Sweeping takes other locks, so the list has to start over afterwards.
                drop(locked);
                if !self.reclaim(claim) {
                    evict = budget.may_evict_for(after);
                    if !evict {
                        return Err(budget.full(claim));
                    }
                }
                continue;
            }

            for change in changes.drain(..) {
                let (key, table, pin) = locked.find_mut(change.key);
                self.commit(table, key, pin, change);
            }
            if evict {
                drop(locked);
                T::maintain(self);
            }
            return Ok(reply);
        }
    }

    /// Writes a change that the budget has accounted for.
    #[inline]
    pub(super) fn commit(&self, table: &mut T, key: Key<'_>, pin: &T::Pin, change: Change<'_>) {
        let deadline = change.head.as_ref().and_then(|head| head.expires_at);
        self.schedule.note(key.shard(), deadline.unwrap_or(NEVER));
        table.write(key, pin, change);
    }
}

/// The weight of the records that a list changes.
struct Growth {
    before: u64,
    after: u64,
    /// The least deserving reason for which any of them grows.
    purpose: Purpose,
}

/// The shards of one list, locked.
struct Locked<'e, 'a, T: Table> {
    /// One bit for each shard. `tables` is in the same order.
    shards: u64,
    keys: SmallVec<[Key<'a>; 4]>,
    pins: SmallVec<[T::Pin; 4]>,
    tables: SmallVec<[Guard<'e, T>; 4]>,
}

impl<'e, 'a, T: Table> Locked<'e, 'a, T> {
    fn new() -> Self {
        Self {
            shards: 0,
            keys: SmallVec::new(),
            pins: SmallVec::new(),
            tables: SmallVec::new(),
        }
    }

    /// Every list locks in ascending order, so no two can wait for each other.
    fn lock(&mut self, engine: &'e Engine<T>, list: List<'a>) {
        list.keys().for_each(|text| {
            let key = engine.hasher.key(text);
            if !self.keys.contains(&key) {
                self.shards |= 1 << key.shard();
                self.keys.push(key);
            }
        });
        let mut left = self.shards;
        while left != 0 {
            let shard = &engine.shards[left.trailing_zeros() as usize];
            self.tables.push(shard.0.lock());
            left &= left - 1;
        }
        for &key in &self.keys {
            self.pins.push(self.tables[self.table_of(key)].pin(key));
        }
    }

    fn table_of(&self, key: Key<'_>) -> usize {
        (self.shards & ((1 << key.shard()) - 1)).count_ones() as usize
    }

    fn position(&self, text: &str) -> usize {
        let is_it = |key: &Key<'_>| std::ptr::eq(key.text, text) || key.text == text;
        let position = self.keys.iter().position(is_it);
        position.expect("a list touches only the keys that it declares")
    }

    fn find_mut(&mut self, text: &str) -> (Key<'a>, &mut T, &T::Pin) {
        let position = self.position(text);
        let key = self.keys[position];
        let table = self.table_of(key);
        (key, &mut self.tables[table], &self.pins[position])
    }

    fn read<R>(&self, text: &str, read: impl FnOnce(Option<Stored<'_>>) -> R) -> R {
        let position = self.position(text);
        let key = self.keys[position];
        self.tables[self.table_of(key)].read(key, &self.pins[position], read)
    }

    fn read_hash<R>(&self, text: &str, read: impl FnOnce(&Fields) -> R) -> Option<R> {
        self.read(text, |stored| stored?.view.fields().map(read))
    }

    fn growth(&self, list: List<'_>, changes: &[Change<'_>]) -> Growth {
        let mut growth = Growth {
            before: 0,
            after: 0,
            purpose: Purpose::Upkeep,
        };
        for change in changes {
            let (old, new) = self.read(change.key, |stored| {
                let old = stored.map(|stored| stored.view);
                (old.map(|old| old.size()), Size::after(change, old))
            });
            let weigh =
                |size: Option<Size>| size.map_or(0, |size| T::weight(change.key.len(), size));
            let (before, after) = (weigh(old), weigh(new));
            growth.before += before;
            growth.after += after;
            if after > before {
                growth.purpose = growth.purpose.min(match (old, new) {
                    (None, _) if !is_marker(list, change.key) => Purpose::NewKey,
                    (_, Some(Size::Hash(_))) => Purpose::LargerHash,
                    _ => Purpose::Upkeep,
                });
            }
        }
        growth
    }
}

fn is_marker(list: List<'_>, key: &str) -> bool {
    let marks = |op: &Op<'_>| matches!(op, Op::Refund(refund) if refund.marker == key);
    list.ops().iter().any(marks)
}

impl<T: Table> Records for Locked<'_, '_, T> {
    #[inline]
    fn head(&mut self, key: &str) -> Result<Option<Head>> {
        Ok(self.read(key, |stored| stored.map(Stored::head)))
    }

    fn field(&mut self, key: &str, field: &str) -> Result<Option<Bytes>> {
        let value = self.read_hash(key, |fields| fields.get(field).map(Bytes::from_slice));
        Ok(value.flatten())
    }

    fn fields(&mut self, key: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        Ok(self.read_hash(key, Fields::to_map).unwrap_or_default())
    }
}
