//! The records that calls run against, in memory.
//!
//! A write pins its key until it is in a table, so the cache never forgets what the tables lack.

mod entry;
mod log;

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use counterstore_core::driver::{Body, Bytes, Change, Head, Records};
use counterstore_core::{Error, ErrorKind, Result, UnixMillis};

use self::entry::Entry;
pub(crate) use self::log::Key;
use self::log::{KEY_OVERHEAD, Log};
use crate::keyed::Keyed;

/// How many entries in a row eviction passes over before it leaves the rest to a later call.
const TRIM_PATIENCE: usize = 32;

pub(crate) struct Cache {
    entries: Keyed<Key, Entry>,
    weight: usize,
    /// The weight above which entries are evicted.
    capacity: usize,
    /// Where eviction looks next.
    hand: usize,
    pub(crate) log: Log,
}

impl Cache {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            entries: Keyed::default(),
            weight: 0,
            capacity,
            hand: 0,
            log: Log::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether eviction has fallen behind, as it does when too much is pinned.
    pub(crate) fn overflows(&self) -> bool {
        self.weight.saturating_sub(self.capacity) > self.capacity / 16
    }

    /// Whether `key` is there at `now`, if that is known.
    pub(crate) fn is_live(&self, key: &str, now: UnixMillis) -> Option<bool> {
        self.entries.get(key)?.is_live(now)
    }

    /// Pins `key`, and lets `visit` read or fill its entry, which is made if there is none.
    pub(crate) fn pin<T>(&mut self, key: &str, visit: impl FnOnce(&mut Entry) -> T) -> (Key, T) {
        let index = self.place(key);
        let entry = &mut self.entries[index];
        self.weight -= entry.weight();
        let visited = visit(entry);
        self.weight += entry.weight();
        (self.entries.keys()[index].clone(), visited)
    }

    /// Applies a change that was just evaluated, and queues it for the next commit.
    pub(crate) fn write(&mut self, mut change: Change<'_>) {
        let index = self.place(change.key);
        // That a hash is new spares every later call from looking for its fields in the tables.
        if let Some(Body::Hash { .. }) = change.head.as_ref().map(|head| &head.body) {
            change.clear_fields |= !self.entries[index].is_hash();
        }
        self.apply(index, change);
    }

    /// Applies a change that the journal has already.
    pub(crate) fn replay(&mut self, change: Change<'_>) {
        let index = self.place(change.key);
        self.apply(index, change);
        self.log.take_pending();
    }

    /// Evicts entries that were not used lately, while there are too many.
    pub(crate) fn trim(&mut self) {
        self.trim_within(TRIM_PATIENCE);
    }

    fn trim_within(&mut self, patience: usize) {
        let mut passed = 0;
        while self.weight > self.capacity && passed < patience {
            self.hand = (self.hand + 1) % self.entries.len();
            passed += 1;
            if !mem::take(&mut self.entries[self.hand].used) && self.evict(self.hand) {
                passed = 0;
            }
        }
    }

    /// Evicts what was gone by `horizon` among the entries at these places, and trims as many.
    /// Going down from the last places to the first misses none.
    pub(crate) fn tidy(&mut self, places: Range<usize>, horizon: UnixMillis) {
        // It may take two laps: the first only marks.
        self.trim_within(2 * places.len());
        for index in places.rev() {
            let entry = self.entries.get_index(index);
            if entry.is_some_and(|(_, entry)| entry.is_live(horizon) != Some(true)) {
                self.evict(index);
            }
        }
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit();
        }
    }

    fn place(&mut self, key: &str) -> usize {
        self.entries.get_index_of(key).unwrap_or_else(|| {
            self.weight += KEY_OVERHEAD + key.len();
            self.entries.insert_full(key.into(), Entry::default()).0
        })
    }

    fn apply(&mut self, index: usize, change: Change<'_>) {
        if let Some((key, entry)) = self.entries.get_index_mut(index) {
            self.log.push(key, entry, &change);
            self.weight -= entry.weight();
            entry.apply(change);
            self.weight += entry.weight();
        }
    }

    /// Removes an entry unless it is pinned, and says whether it did.
    fn evict(&mut self, index: usize) -> bool {
        let is_free = Arc::strong_count(&self.entries.keys()[index]) == 1;
        if is_free && let Some((key, entry)) = self.entries.swap_remove_index(index) {
            self.weight -= KEY_OVERHEAD + key.len() + entry.weight();
        }
        is_free
    }
}

/// The cache as [`Records`]. Asking for something that it does not know is an error, after which
/// `missed` is set.
pub(crate) struct CachedRecords<'a, F> {
    pub(crate) cache: &'a mut Cache,
    /// Says, without touching the disk, that the tables certainly lack a key.
    pub(crate) is_new: F,
    pub(crate) missed: bool,
}

impl<F> CachedRecords<'_, F> {
    fn known<T>(&mut self, value: Option<T>) -> Result<T> {
        self.missed |= value.is_none();
        value.ok_or_else(|| Error::new(ErrorKind::Unavailable, "a record is not loaded"))
    }
}

impl<F: Fn(&str) -> bool> Records for CachedRecords<'_, F> {
    fn head(&mut self, key: &str) -> Result<Option<Head>> {
        let head = match self.cache.entries.get_mut(key) {
            Some(entry) => {
                entry.used = true;
                entry.head()
            }
            None => (self.is_new)(key).then_some(None),
        };
        self.known(head)
    }

    fn field(&mut self, key: &str, field: &str) -> Result<Option<Bytes>> {
        let entry = self.cache.entries.get(key);
        let value = entry.and_then(|entry| entry.field(field));
        let value = value.map(|value| value.map(|value| Bytes::from_slice(value)));
        self.known(value)
    }

    fn fields(&mut self, key: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let fields = self.cache.entries.get(key).and_then(Entry::fields);
        let copy = |(name, value): (&String, &Bytes)| (name.clone(), value.to_vec());
        let fields = fields.map(|fields| fields.map(copy).collect());
        self.known(fields)
    }
}
