//! What a store has to provide: a way to find the rows of one shard.

use super::key::{Hasher, Key};
use super::row::Row;

/// The rows of one shard, each in a numbered slot. Every method runs under the shard's lock.
pub(crate) trait Table: Send + Sized + 'static {
    /// What all the tables of one store have in common.
    type Shared: Send + Sync;

    /// The bytes that a row costs in the table.
    const SLOT_WEIGHT: u64;

    fn new(shared: &Self::Shared, hasher: &Hasher) -> Self;

    /// The key's slot and row.
    fn find(&self, key: &Key<'_>) -> Option<(usize, &Row)>;

    /// How many slots there are, the empty ones included.
    fn slots(&self) -> usize;

    fn get(&self, slot: usize) -> Option<&Row>;

    fn get_mut(&mut self, slot: usize) -> Option<&mut Row>;

    /// Adds the row of a key that has none. Only this and [`shrink`](Self::shrink) move rows.
    fn insert(&mut self, hash: u64, row: Row) -> Rows;

    fn remove(&mut self, slot: usize) -> Option<Row>;

    /// Gives back the memory of slots that have been emptied, if that is worth it.
    fn shrink(&mut self);

    /// Learns that the row in `slot` has another weight.
    fn reweigh(&mut self, _slot: usize) {}

    /// Does the store's deferred work, with no lock held. It calls `evict` with each row's hash and
    /// slot that it has chosen to make room.
    fn maintain(_shared: &Self::Shared, _evict: impl FnMut(u64, usize)) {}

    /// Takes out the row in `slot`, if it is still one that was chosen for eviction.
    fn take_evicted(&mut self, _slot: usize) -> Option<Row> {
        None
    }

    /// The bytes that `row` costs in all.
    fn weight(row: &Row) -> u64 {
        Self::SLOT_WEIGHT + row.on_heap()
    }
}

/// What an insertion did to the other rows.
#[derive(PartialEq)]
pub(crate) enum Rows {
    Stayed,
    Moved,
}
