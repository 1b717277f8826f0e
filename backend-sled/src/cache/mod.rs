//! The records that calls run against, in memory, with the writes that are not yet committed.
//!
//! A [`Write`] pins its key until it is in sled, so the cache never forgets what sled lacks.

mod entry;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use counterstore_core::driver::{Bytes, Change, Head, Records};
use counterstore_core::{Error, ErrorKind, Result, UnixMillis};
use indexmap::IndexMap;

pub(crate) use self::entry::Entry;
use crate::batch::{KEY_OVERHEAD, Key, Write};

/// The weight above which entries are evicted.
pub(crate) const CAPACITY: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Cache {
    entries: IndexMap<Key, Entry>,
    weight: usize,
    /// Where eviction looks next.
    hand: usize,
    /// Whether an entry that sled also has was ever evicted.
    evicted: bool,
    /// Whether every key in sled has an entry, so that a new key needs no lookup there.
    holds_every_key: bool,
    /// The writes since the last commit, one for each key.
    pending: Vec<Write>,
    pending_weight: usize,
}

impl Cache {
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Zero only if nothing is pending.
    pub(crate) fn pending_weight(&self) -> usize {
        self.pending_weight
    }

    pub(crate) fn take_pending(&mut self) -> Vec<Write> {
        self.pending_weight = 0;
        mem::take(&mut self.pending)
    }

    /// Whether the pinned `key` is there at `now`. `None` if it holds nothing, not even expired.
    pub(crate) fn is_live(&self, key: &str, now: UnixMillis) -> Option<bool> {
        Some(self.entries.get(key)?.head()??.is_live(now))
    }

    /// The pinned keys that start with `prefix`. They include all that sled does not have yet.
    pub(crate) fn pinned(&self, prefix: &str) -> Vec<Key> {
        let keys = self.entries.keys().filter(|key| is_pinned(key));
        keys.filter(|key| key.starts_with(prefix))
            .cloned()
            .collect()
    }

    /// Pins `key`, and lets `visit` read or fill its entry, which is made if there is none.
    pub(crate) fn pin<T>(&mut self, key: &str, visit: impl FnOnce(&mut Entry) -> T) -> (Key, T) {
        let index = self.entries.get_index_of(key).unwrap_or_else(|| {
            let mut entry = Entry::default();
            if self.holds_every_key {
                entry.fill_head(None);
            }
            self.weight += KEY_OVERHEAD + key.len();
            self.entries.insert_full(key.into(), entry).0
        });
        let entry = &mut self.entries[index];
        self.weight -= entry.weight();
        let visited = visit(entry);
        self.weight += entry.weight();
        (self.entries.keys()[index].clone(), visited)
    }

    /// Notes that every key in sled has been loaded at some time.
    pub(crate) fn loaded_every_key(&mut self) {
        self.holds_every_key = !self.evicted;
    }

    /// Applies a change, and queues it for the next commit.
    pub(crate) fn write(&mut self, change: Change<'_>) {
        let index = self.entries.get_index_of(change.key).unwrap_or_else(|| {
            self.pin(change.key, |_| ());
            self.entries.len() - 1
        });
        let write = Write::new(self.entries.keys()[index].clone(), change);
        let entry = &mut self.entries[index];
        self.weight -= entry.weight();
        entry.apply(&write);
        self.weight += entry.weight();

        self.pending_weight += match self.pending.get_mut(entry.pending_at) {
            Some(earlier) if Arc::ptr_eq(&earlier.key, &write.key) => earlier.absorb(write),
            _ => {
                entry.pending_at = self.pending.len();
                self.pending.push_mut(write).weight()
            }
        };
    }

    /// Looks at up to `steps` entries, and evicts those not used lately while there are too many.
    pub(crate) fn trim(&mut self, steps: usize) {
        for _ in 0..steps {
            if self.weight <= CAPACITY {
                return;
            }
            self.hand = (self.hand + 1) % self.entries.len();
            if let Some((key, entry)) = self.entries.get_index_mut(self.hand)
                && !is_pinned(key)
                && !mem::take(&mut entry.used)
            {
                self.remove(self.hand);
            }
        }
    }

    /// Unpins a key that was removed from sled, and frees its entry unless it is in use again.
    pub(crate) fn forget(&mut self, key: Key) {
        let index = self.entries.get_index_of(&key);
        drop(key);
        if let Some(index) = index
            && !is_pinned(&self.entries.keys()[index])
            && self.entries[index].head() == Some(None)
        {
            self.remove(index);
        }
    }

    fn remove(&mut self, index: usize) {
        if let Some((key, entry)) = self.entries.swap_remove_index(index) {
            self.weight -= KEY_OVERHEAD + key.len() + entry.weight();
            if entry.head() != Some(None) {
                self.evicted = true;
                self.holds_every_key = false;
            }
        }
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit();
        }
    }
}

fn is_pinned(key: &Key) -> bool {
    Arc::strong_count(key) > 1
}

/// The cache as [`Records`]. Asking for something that it does not know is an error, after which
/// `missed` is set.
pub(crate) struct CachedRecords<'a> {
    pub(crate) cache: &'a mut Cache,
    pub(crate) missed: bool,
}

impl CachedRecords<'_> {
    fn known<T>(&mut self, value: Option<T>) -> Result<T> {
        self.missed |= value.is_none();
        value.ok_or_else(|| Error::new(ErrorKind::Unavailable, "a record is not loaded"))
    }
}

impl Records for CachedRecords<'_> {
    fn head(&mut self, key: &str) -> Result<Option<Head>> {
        let head = match self.cache.entries.get_mut(key) {
            Some(entry) => {
                entry.used = true;
                entry.head().map(Option::<&Head>::cloned)
            }
            None => self.cache.holds_every_key.then_some(None),
        };
        self.known(head)
    }

    fn field(&mut self, key: &str, field: &str) -> Result<Option<Bytes>> {
        let value = self
            .cache
            .entries
            .get(key)
            .and_then(|entry| entry.field(field));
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
