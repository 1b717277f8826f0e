//! The thread that writes to sled: it moves the journal's writes there, and reclaims expired keys.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use counterstore_core::driver::Change;
use parking_lot::Mutex;

use crate::cache;
use crate::committer::commit;
use crate::disk::{Journal, Tables};
use crate::reader::{Part, load};
use crate::shared::Shared;
use crate::watchdog::Progress;

const ROUND_INTERVAL: Duration = Duration::from_secs(1);

/// How many deadlines a round visits, plus one for each key that the round before it stored. So
/// however fast keys are made, they are reclaimed faster.
const ROUND_SWEEP: usize = 10_000;

/// The same for the last round, which is the only one in a process that makes one call.
const CLOSING_SWEEP: usize = 500;

/// How far eviction moves each time it has the lock.
const TRIM_STEPS: usize = 1000;

pub(crate) struct Keeper<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) tables: &'a Tables,
    pub(crate) journal: &'a Mutex<Journal>,
    pub(crate) progress: &'a Progress,
}

impl Keeper<'_> {
    pub(crate) fn run(&self) -> io::Result<()> {
        let (mut stored, mut more_due, mut warmed) = (0, false, false);
        loop {
            let mut state = self.shared.state.lock();
            if state.is_running() && !more_due && !state.wants_checkpoint() {
                self.shared.wake_keeper.wait_for(&mut state, ROUND_INTERVAL);
            }
            if state.failure.is_some() {
                return Ok(());
            }
            let closing = state.closing;
            drop(state);

            if closing {
                // What callers wrote comes first, in case the sweep runs into damage.
                commit(self.shared, &mut self.journal.lock())?;
                self.sweep(CLOSING_SWEEP)?;
                return self.checkpoint().map(drop);
            }
            more_due = self.sweep(ROUND_SWEEP + stored)?;
            stored = self.checkpoint()?;
            self.trim();
            let waiters = self.shared.state.lock().awaiting_checkpoint.take_all();
            waiters.answer(Ok(()));
            if !warmed {
                warmed = true;
                self.warm();
            }
            self.progress.step();
        }
    }

    /// Deletes expired keys, as ordinary writes. Says whether it stopped at `limit`.
    fn sweep(&self, limit: usize) -> io::Result<bool> {
        let now = self.shared.clock.now();
        let mut visited = 0;
        for due in self.tables.due(now).take(limit) {
            let (at, key) = due?;
            visited += 1;
            self.progress.step();
            if !self.tables.confirm_expired(at, &key, now)? {
                continue;
            }
            let _pinned = load(self.shared, self.tables, &key, Part::Head)?;
            let mut state = self.shared.state.lock();
            // A caller may have written the key again, or the clock may have stepped back.
            if state.cache.is_live(&key, self.shared.clock.now()) == Some(false) {
                let (_, clear_fields) = state.cache.pin(&key, |entry| entry.may_have_fields());
                let fields = BTreeMap::new();
                state.cache.write(Change {
                    key: &key,
                    clear_fields,
                    head: None,
                    fields,
                });
                self.shared.wake_committer.notify_one();
            }
        }
        Ok(visited == limit)
    }

    /// Moves every write so far into sled, and drops its journal. Returns how many keys it stored.
    fn checkpoint(&self) -> io::Result<usize> {
        let mut journal = self.journal.lock();
        commit(self.shared, &mut journal)?;
        let Some((finished, batch)) = journal.rotate()? else {
            return Ok(0);
        };
        let mut state = self.shared.state.lock();
        (state.journal_weight, state.checkpointing) = (0, true);
        drop((state, journal));

        let writes = batch.into_sorted();
        for write in &writes {
            self.tables.store(write)?;
            self.progress.step();
        }
        self.shared.state.lock().checkpointing = false;
        self.tables.sync(finished.number)?;
        finished.remove()?;

        let mut stored = 0;
        for write in writes {
            match write.head {
                Some(_) => stored += 1,
                None => self.shared.state.lock().cache.forget(write.key),
            }
        }
        Ok(stored)
    }

    /// Evicts what a checkpoint has unpinned. It may take two laps: the first only marks.
    fn trim(&self) {
        let entries = self.shared.state.lock().cache.len();
        for _ in 0..=2 * entries / TRIM_STEPS {
            self.shared.state.lock().cache.trim(TRIM_STEPS);
        }
    }

    /// Loads every head, if they fit with room to spare. New keys then need no trip to the reader.
    fn warm(&self) {
        for key in self.tables.keys("", None) {
            // A call that needs an unreadable record will report it.
            let loaded = key.and_then(|key| load(self.shared, self.tables, &key, Part::Head));
            self.progress.step();
            let state = self.shared.state.lock();
            if loaded.is_err() || !state.is_running() || state.cache.weight() > cache::CAPACITY / 2
            {
                return;
            }
        }
        self.shared.state.lock().cache.loaded_every_key();
    }
}
