//! Freeing expired keys, for the sweeper and for a caller who finds the store full.

use std::sync::atomic::{AtomicI64, Ordering};

use counterstore_core::UnixMillis;

use super::budget::Claim;
use super::{Engine, NEVER, SHARDS, Table};

/// For each shard, an instant before which none of its keys expires.
///
/// It is written under the shard's lock and read without, so a full store with nothing to free
/// refuses without touching a table.
pub(super) struct Schedule([AtomicI64; SHARDS]);

impl Schedule {
    pub(super) fn new() -> Self {
        Self([const { AtomicI64::new(NEVER) }; SHARDS])
    }

    #[inline]
    pub(super) fn note(&self, shard: usize, deadline: UnixMillis) {
        if deadline < self.due(shard) {
            self.set(shard, deadline);
        }
    }

    #[inline]
    fn due(&self, shard: usize) -> UnixMillis {
        self.0[shard].load(Ordering::Acquire)
    }

    #[inline]
    fn set(&self, shard: usize, due: UnixMillis) {
        self.0[shard].store(due, Ordering::Release);
    }
}

impl<T: Table> Engine<T> {
    /// Frees expired keys until `claim` fits, and says whether trying it again is worthwhile.
    pub(super) fn reclaim(&self, claim: Claim) -> bool {
        let has_room = || self.budget.0.has_room(claim);
        self.sweep(self.time.now(), has_room) || has_room()
    }

    /// Frees keys that expired by `cutoff` until `enough`, and says whether there were any.
    pub(super) fn sweep(&self, cutoff: UnixMillis, enough: impl Fn() -> bool) -> bool {
        let mut freed = 0;
        loop {
            // One step in each shard in turn, so that a shard's callers get in between.
            let due = (0..SHARDS).filter(|&shard| self.schedule.due(shard) <= cutoff);
            let mut idle = true;
            for shard in due {
                if enough() {
                    return freed > 0;
                }
                let Some(step) = self.sweep_step(shard, cutoff) else {
                    return freed > 0;
                };
                freed += step;
                idle = false;
            }
            if idle {
                return freed > 0;
            }
        }
    }

    /// Gives `None` if the clock has stepped back behind `cutoff`, which makes keys live again.
    fn sweep_step(&self, shard: usize, cutoff: UnixMillis) -> Option<u64> {
        let mut table = self.shards[shard].0.lock();
        if self.time.now() < cutoff {
            return None;
        }
        let swept = table.sweep(cutoff);
        // In this order, whoever sees that nothing is due also sees the room that was made.
        self.budget.0.release(swept.freed);
        self.schedule.set(shard, swept.next_due);
        Some(swept.freed)
    }

    /// Lets a store drop a record of its own accord. `remove` gets the key's table and the time,
    /// and returns the weight that it removed.
    pub(crate) fn discard(&self, key: &str, remove: impl FnOnce(&mut T, UnixMillis) -> u64) {
        let key = self.hasher.key(key);
        let mut table = self.shards[key.shard()].0.lock();
        self.budget.0.release(remove(&mut table, self.time.now()));
    }
}
