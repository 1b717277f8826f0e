//! The shards of several keys, locked together.

use smallvec::SmallVec;

use super::lock::Guard;
use super::{Engine, Key, SHARDS, Table};

pub(super) struct Shards<'e, T> {
    tables: SmallVec<[Guard<'e, T>; 4]>,
    /// For each shard that is held, its place in `tables`.
    places: [u8; SHARDS],
}

impl<'e, T: Table> Shards<'e, T> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            tables: SmallVec::new(),
            places: [0; SHARDS],
        }
    }

    /// Every caller locks its shards in ascending order, so no two can wait for each other.
    #[inline(always)]
    pub(super) fn lock<K>(&mut self, engine: &'e Engine<T>, keys: impl Iterator<Item = Key<K>>) {
        let mut wanted = keys.fold(0_u64, |set, key| set | 1 << key.shard());
        while wanted != 0 {
            let shard = wanted.trailing_zeros() as usize;
            self.places[shard] = self.tables.len() as u8;
            self.tables.push(engine.shards[shard].0.lock());
            wanted &= wanted - 1;
        }
    }

    #[inline(always)]
    pub(super) fn table<K>(&mut self, key: Key<K>) -> &mut T {
        &mut self.tables[usize::from(self.places[key.shard()])]
    }
}
