//! Making room, for the sweeper and for a caller who finds the store full.

use std::sync::atomic::{AtomicI64, Ordering};

use counterstore_core::bounds::NEVER;
use counterstore_core::{Error, Result, UnixMillis};

use super::Engine;
use super::budget::Growth;
use super::key::{SHARDS, shard_of};
use super::table::Table;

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

/// Why an attempt did not commit.
pub(super) enum Stop {
    Failed(Error),
    NoRoomFor(Box<Growth>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Growth> for Stop {
    fn from(growth: Growth) -> Self {
        Self::NoRoomFor(growth.into())
    }
}

impl<T: Table> Engine<T> {
    /// Repeats `attempt` until it has the room that it needs, or none can be made. It is told
    /// whether it may count on eviction.
    ///
    /// Making room takes other locks, which is why the call has to start over.
    #[inline]
    pub(super) fn with_room<R>(
        &self,
        mut attempt: impl FnMut(bool) -> Result<R, Stop>,
    ) -> Result<R> {
        let mut may_evict = false;
        loop {
            match attempt(may_evict) {
                Ok(done) => {
                    if may_evict {
                        self.maintain();
                    }
                    return Ok(done);
                }
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::NoRoomFor(growth)) => may_evict = self.make_room(*growth)?,
            }
        }
    }

    /// Frees expired keys until `growth` fits, and says whether live ones have to go as well.
    #[cold]
    fn make_room(&self, growth: Growth) -> Result<bool> {
        let budget = &self.budget.0;
        let has_room = || budget.has_room(growth);
        if self.sweep(self.time.now(), has_room) || has_room() {
            return Ok(false);
        }
        budget
            .may_evict_for(growth)
            .then_some(true)
            .ok_or_else(|| budget.full(growth))
    }

    pub(crate) fn sweep_all(&self) {
        self.sweep(self.time.now(), || false);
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
        let mut locked = self.shards[shard].0.lock();
        if self.time.now() < cutoff {
            return None;
        }
        let swept = locked.sweep(cutoff);
        // In this order, whoever sees that nothing is due also sees the room that was made.
        self.budget.0.release(swept.freed);
        if let Some(due) = swept.next_due {
            self.schedule.set(shard, due);
        }
        Some(swept.freed)
    }

    /// Does the table's deferred work, which includes evicting.
    pub(super) fn maintain(&self) {
        T::maintain(&self.shared, |hash, slot| {
            let mut locked = self.shards[shard_of(hash)].0.lock();
            if let Some(row) = locked.table.take_evicted(slot) {
                let was_live = self.time.now() < row.deadline();
                self.evictions.fetch_add(was_live.into(), Ordering::Relaxed);
                self.budget.0.release(T::weight(&row));
            }
        });
    }
}
