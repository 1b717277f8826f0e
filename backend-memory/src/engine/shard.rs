//! A table, and the sweep that goes round it.

use counterstore_core::UnixMillis;
use counterstore_core::bounds::NEVER;

use super::row::Row;
use super::table::{Rows, Table};

/// How many slots one step of a sweep looks at.
const SLOTS_PER_STEP: usize = 512;

pub(super) struct Shard<T> {
    pub(super) table: T,
    /// The first slot that the sweep's current round has not looked at.
    cursor: usize,
    /// No row before the cursor is due earlier.
    earliest: UnixMillis,
}

/// The result of one step of a sweep.
pub(super) struct Swept {
    /// The weight of what was removed.
    pub(super) freed: u64,
    /// If the step ended a round: no remaining row is due before this.
    pub(super) next_due: Option<UnixMillis>,
}

impl<T: Table> Shard<T> {
    pub(super) fn new(table: T) -> Self {
        Self {
            table,
            cursor: 0,
            earliest: NEVER,
        }
    }

    /// Learns that a row, wherever it is, is now due then, and says whether that is news.
    #[inline]
    pub(super) fn note(&mut self, due: UnixMillis) -> bool {
        let is_earlier = due < self.earliest;
        if is_earlier {
            self.earliest = due;
        }
        is_earlier
    }

    pub(super) fn insert(&mut self, hash: u64, row: Row) {
        if self.table.insert(hash, row) == Rows::Moved {
            self.cursor = 0;
        }
    }

    /// Removes some of the rows that were due by `cutoff`, in a bounded step.
    pub(super) fn sweep(&mut self, cutoff: UnixMillis) -> Swept {
        if self.cursor == 0 {
            self.earliest = NEVER;
        }
        let (end, mut freed) = (self.table.slots().min(self.cursor + SLOTS_PER_STEP), 0);
        for slot in self.cursor..end {
            match self.table.get(slot).map(Row::due) {
                Some(due) if due <= cutoff => {
                    freed += self.table.remove(slot).as_ref().map_or(0, T::weight);
                }
                Some(due) => self.earliest = self.earliest.min(due),
                None => {}
            }
        }
        self.cursor = end;
        let next_due = (end == self.table.slots()).then(|| {
            self.table.shrink();
            self.cursor = 0;
            self.earliest
        });
        Swept { freed, next_due }
    }
}
