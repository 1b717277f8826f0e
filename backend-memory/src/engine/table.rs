//! What a store has to provide: the records of one shard.

use counterstore_core::UnixMillis;
use counterstore_core::driver::Change;

use super::{Engine, Hasher, Key, Size, Stored, Text};

/// The deadline of a key that never expires.
pub(crate) const NEVER: UnixMillis = UnixMillis::MAX;

/// The records of one shard, expired or not. Every method runs under the shard's lock.
pub(crate) trait Table: Send + Sized + 'static {
    /// What all the tables of one store have in common.
    type Shared: Send + Sync;

    /// Keeps one key's record within reach until the lock is released, whatever else is written
    /// or evicted meanwhile.
    type Pin;

    /// The largest `max_memory` that the tables can address.
    const MOST_MEMORY: u64;

    fn new(shared: &Self::Shared, hasher: &Hasher) -> Self;

    /// The bytes that a record costs, with its share of the table.
    fn weight(key_len: usize, size: Size) -> u64;

    fn pin(&self, key: Key<impl Text>) -> Self::Pin;

    fn read<R>(
        &self,
        key: Key<&str>,
        pin: &Self::Pin,
        read: impl FnOnce(Option<Stored<'_>>) -> R,
    ) -> R;

    /// Lends out the key's value for overwriting, if it has `len` bytes and is within reach. The
    /// deadline must not end up closer than it was when the lock was taken.
    fn edit<R>(
        &mut self,
        key: Key<impl Text>,
        pin: &Self::Pin,
        len: usize,
        edit: impl FnOnce(InPlace<'_>) -> Option<R>,
    ) -> Option<R>;

    /// Commits a change for which the budget has room.
    fn write(&mut self, key: Key<&str>, pin: &Self::Pin, change: &Change<'_>);

    /// Removes some of the records whose deadline is at or before `cutoff`, in a bounded step.
    fn sweep(&mut self, cutoff: UnixMillis) -> Swept;

    /// Calls `visit` with each key and its deadline.
    fn for_each(&self, visit: impl FnMut(&[u8], UnixMillis));

    /// Does the store's deferred work, which includes evicting. No lock is held.
    fn maintain(_engine: &Engine<Self>) {}
}

/// A plain value, lent out by [`Table::edit`].
pub(crate) struct InPlace<'a> {
    /// In the machine's byte order.
    pub(crate) deadline: &'a mut [u8; 8],
    pub(crate) value: &'a mut [u8],
}

/// The result of one step of a sweep.
pub(crate) struct Swept {
    /// The weight of what was removed.
    pub(crate) freed: u64,
    /// No remaining record expires before this.
    pub(crate) next_due: UnixMillis,
}
