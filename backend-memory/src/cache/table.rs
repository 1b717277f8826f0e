//! A shard's rows in a list, under one moka cache that finds them.
//!
//! moka maps a key to its slot and, if asked to, picks what to evict. It is given no other say:
//!
//! - Any capacity makes it drop live keys, so it has none unless eviction was asked for.
//! - Its clock cannot be set and stops during a suspend, so it gets no expiry.
//! - It can lose track of an entry that is inserted over and over, so rows change in place.

use std::cell::Cell;
use std::hash::{self, Hash};
use std::mem;
use std::sync::Arc;

use counterstore_core::WhenFull;
use counterstore_core::driver::KeyHasher;
use moka::Equivalent;
use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;

use crate::engine::{Hasher, Key, Row, Rows, Settings, Table};

type Weight = u32;
type Cache = moka::sync::Cache<Place, Weight, KeyHasher>;

/// Where a row is. Its text is in the row alone.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    /// The half of the key's hash that picks its shard.
    hash: u32,
    slot: u32,
}

impl Place {
    fn new(hash: u64, slot: usize) -> Self {
        Self {
            hash: (hash >> 32) as u32,
            slot: slot as u32,
        }
    }
}

impl Hash for Place {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        state.write_u32(self.hash);
    }
}

/// A key to look up, among the rows of its shard.
struct Wanted<'a> {
    key: &'a Key<'a>,
    table: &'a CacheTable,
    /// The last slot that it was compared with, which is its own if it was found.
    slot: Cell<usize>,
}

impl Equivalent<Place> for Wanted<'_> {
    #[inline]
    fn equivalent(&self, place: &Place) -> bool {
        self.slot.set(place.slot as usize);
        place.hash == Place::new(self.key.hash, 0).hash
            && (self.table.get(self.slot.get())).is_some_and(|row| row.has_key(self.key.text))
    }
}

impl Hash for Wanted<'_> {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        Place::new(self.key.hash, 0).hash(state);
    }
}

pub(crate) struct Shared {
    cache: Cache,
    /// Rows that moka has dropped and their shards still hold. moka reports them from inside any
    /// call, whose thread may hold a shard's lock and so must not wait for another.
    evicted: Arc<Mutex<Vec<Place>>>,
}

impl Shared {
    pub(super) fn new(settings: &Settings) -> Self {
        let evicted = Arc::new(Mutex::new(Vec::new()));
        let mut cache = moka::sync::Cache::builder();
        if settings.when_full == WhenFull::Evict {
            let evicted = Arc::clone(&evicted);
            cache = cache
                .max_capacity(settings.max_memory)
                .weigher(|_, weight: &Weight| *weight)
                // The default policy would drop the new key instead of an old one.
                .eviction_policy(EvictionPolicy::lru())
                .eviction_listener(move |place, _, cause| {
                    if cause == RemovalCause::Size {
                        evicted.lock().push(*place);
                    }
                });
        }
        Self {
            cache: cache.build_with_hasher(KeyHasher::default()),
            evicted,
        }
    }
}

pub(crate) struct CacheTable {
    cache: Cache,
    evicts: bool,
    hasher: Hasher,
    rows: Vec<Option<Row>>,
    empty_slots: Vec<u32>,
}

impl CacheTable {
    fn place_of(&self, slot: usize) -> Option<Place> {
        Some(Place::new(
            self.hasher.key(self.get(slot)?.key()).hash,
            slot,
        ))
    }

    fn enter(&self, place: Place) {
        let weight = self.get(place.slot as usize).map_or(0, Self::weight);
        let weight = weight.try_into().unwrap_or(u32::MAX);
        self.cache.insert(place, weight);
    }
}

impl Table for CacheTable {
    type Shared = Shared;

    /// The row, and moka's entry with its policy data.
    const SLOT_WEIGHT: u64 = 392;

    fn new(shared: &Shared, hasher: &Hasher) -> Self {
        Self {
            cache: shared.cache.clone(),
            evicts: shared.cache.policy().max_capacity().is_some(),
            hasher: hasher.clone(),
            rows: Vec::new(),
            empty_slots: Vec::new(),
        }
    }

    #[inline]
    fn find(&self, key: &Key<'_>) -> Option<(usize, &Row)> {
        let (table, slot) = (self, Cell::new(0));
        let wanted = Wanted { key, table, slot };
        // `get` also tells moka that the key was used, which only eviction needs to know.
        let is_found = match self.evicts {
            true => self.cache.get(&wanted).is_some(),
            false => self.cache.contains_key(&wanted),
        };
        let slot = is_found.then_some(wanted.slot.get())?;
        Some((slot, self.get(slot)?))
    }

    fn slots(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    fn get(&self, slot: usize) -> Option<&Row> {
        self.rows.get(slot)?.as_ref()
    }

    #[inline]
    fn get_mut(&mut self, slot: usize) -> Option<&mut Row> {
        self.rows.get_mut(slot)?.as_mut()
    }

    fn insert(&mut self, hash: u64, row: Row) -> Rows {
        let slot = self
            .empty_slots
            .pop()
            .map_or(self.rows.len(), |slot| slot as usize);
        if slot == self.rows.len() {
            if slot == self.rows.capacity() {
                // Doubling would leave up to half of the list unused.
                self.rows.reserve_exact(slot / 8 + 1);
            }
            self.rows.push(None);
        }
        self.rows[slot] = Some(row);
        self.enter(Place::new(hash, slot));
        Rows::Stayed
    }

    fn remove(&mut self, slot: usize) -> Option<Row> {
        self.cache.invalidate(&self.place_of(slot)?);
        self.empty_slots.push(slot as u32);
        self.rows[slot].take()
    }

    fn shrink(&mut self) {
        let in_use = self
            .rows
            .iter()
            .rposition(Option::is_some)
            .map_or(0, |last| last + 1);
        if in_use <= self.rows.len() / 2 {
            self.rows.truncate(in_use);
            self.rows.shrink_to_fit();
            self.empty_slots.retain(|&slot| (slot as usize) < in_use);
            self.empty_slots.shrink_to_fit();
        }
    }

    fn reweigh(&mut self, slot: usize) {
        // One that has been evicted meanwhile must stay so: its key may have a newer row.
        if self.evicts
            && let Some(place) = self.place_of(slot)
            && self.cache.remove(&place).is_some()
        {
            self.enter(place);
        }
    }

    fn maintain(shared: &Shared, mut evict: impl FnMut(u64, usize)) {
        shared.cache.run_pending_tasks();
        let evicted = mem::take(&mut *shared.evicted.lock());
        for place in evicted {
            evict(u64::from(place.hash) << 32, place.slot as usize);
        }
    }

    fn take_evicted(&mut self, slot: usize) -> Option<Row> {
        let is_evicted = !self.cache.contains_key(&self.place_of(slot)?);
        is_evicted.then(|| self.remove(slot))?
    }
}
