//! A shard's rows, in the hash table itself: finding a row is reading it.

use hashbrown::HashTable;

use crate::engine::{Hasher, Key, Row, Rows, Table};

pub(crate) struct PackedTable {
    rows: HashTable<Row>,
    hasher: Hasher,
}

impl PackedTable {
    /// Left to itself, hashbrown doubles a table that is only cluttered by removals.
    fn rebuild(&mut self) {
        let room = self.rows.len() + self.rows.len().div_ceil(16);
        for row in std::mem::replace(&mut self.rows, HashTable::with_capacity(room)) {
            self.place(self.hasher.key(row.key()).hash, row);
        }
    }

    fn place(&mut self, hash: u64, row: Row) {
        self.rows
            .insert_unique(hash, row, |row| self.hasher.key(row.key()).hash);
    }
}

impl Table for PackedTable {
    type Shared = ();

    /// A slot has 73 bytes, and over all the shards about five in eight are in use.
    const SLOT_WEIGHT: u64 = 120;

    fn new((): &(), hasher: &Hasher) -> Self {
        Self {
            rows: HashTable::new(),
            hasher: hasher.clone(),
        }
    }

    #[inline(always)]
    fn find(&self, key: &Key<'_>) -> Option<(usize, &Row)> {
        for slot in self.rows.iter_hash_buckets(key.hash) {
            let row = self.get(slot)?;
            if row.has_key(key.text) {
                return Some((slot, row));
            }
        }
        None
    }

    fn slots(&self) -> usize {
        self.rows.num_buckets()
    }

    #[inline]
    fn get(&self, slot: usize) -> Option<&Row> {
        self.rows.get_bucket(slot)
    }

    #[inline]
    fn get_mut(&mut self, slot: usize) -> Option<&mut Row> {
        self.rows.get_bucket_mut(slot)
    }

    fn insert(&mut self, hash: u64, row: Row) -> Rows {
        let is_full = self.rows.len() == self.rows.capacity();
        if is_full {
            self.rebuild();
        }
        self.place(hash, row);
        if is_full { Rows::Moved } else { Rows::Stayed }
    }

    fn remove(&mut self, slot: usize) -> Option<Row> {
        Some(self.rows.get_bucket_entry(slot).ok()?.remove().0)
    }

    fn shrink(&mut self) {
        if self.rows.len() < self.rows.num_buckets() / 4 {
            self.rebuild();
        }
    }
}
