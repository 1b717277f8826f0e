//! Checkpoints, which turn the journal into a table, and the thread that makes them.

use std::io;
use std::mem;
use std::time::Duration;

use counterstore_core::{Result, UnixMillis};
use parking_lot::Mutex;

use crate::committer::commit;
use crate::disk::{Catalog, Journal, Rewrite, Source};
use crate::error::catching_panics;
use crate::shared::Shared;

/// How soon a failed checkpoint is tried again.
const RETRY: Duration = Duration::from_millis(250);

/// How long a checkpoint waits for each table that the merger is behind, and for how many at most.
const PACE: Duration = Duration::from_millis(100);
const MOST_PACES: usize = 10;

/// A journal up to this long is quicker to replay than a table is to make.
const SHORT_JOURNAL: u64 = 128 << 10;

/// How many of the cache's entries are visited each time that it is locked.
const SLICE: usize = 1024;

pub(crate) struct Keeper<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) catalog: &'a Catalog,
    pub(crate) journal: &'a Mutex<Journal>,
    /// Lets one checkpoint run at a time. It holds a checkpoint that began and failed, to be
    /// finished before the next begins.
    pub(crate) unfinished: Mutex<Option<Checkpoint>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Checkpoint {
    /// The number of the journal that it leaves.
    next_journal: u64,
    /// How many of the log's unsaved keys it saves.
    keys: usize,
}

impl Keeper<'_> {
    pub(crate) fn run(&self) {
        let (shared, mut failed) = (self.shared, false);
        loop {
            let mut state = shared.lock();
            let wake = &shared.wake_keeper;
            if failed {
                wake.wait_while_for(&mut state, |state| !state.closing, RETRY);
            } else {
                wake.wait_while(&mut state, |state| {
                    !state.closing && !state.checkpoint_due && state.awaiting_room.is_empty()
                });
            }
            // Slowing a flood a little at a time spares it one long wait for a large merge.
            let most = shared.options.budget.tables() * 2;
            let behind = state.tables.len().saturating_sub(most).min(MOST_PACES);
            let pause = PACE * behind as u32;
            wake.wait_while_for(
                &mut state,
                |state| !state.closing && state.tables.len() > most,
                pause,
            );
            if state.closing {
                return;
            }
            drop(state);

            let result = self.checkpoint();
            if let (Err(error), false) = (&result, failed) {
                tracing::warn!("{}; its journal grows meanwhile", error.message());
            }
            failed = result.is_err();
            let waiters = shared.lock().awaiting_room.take_all();
            waiters.answer(result);
        }
    }

    pub(crate) fn journal_is_long(&self) -> bool {
        let journal = self.journal.lock();
        journal.len() > SHORT_JOURNAL || journal.number() > self.catalog.first_journal()
    }

    /// Moves every write so far into a table, and moves the horizon up to the trusted time.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        let mut unfinished = self.unfinished.lock();
        if let Some(checkpoint) = *unfinished {
            self.save(checkpoint)?;
        }
        let checkpoint = self.begin()?;
        *unfinished = Some(checkpoint);
        self.save(checkpoint)?;
        *unfinished = None;
        Ok(())
    }

    /// Has commits go on in a new journal.
    fn begin(&self) -> Result<Checkpoint> {
        let shared = self.shared;
        let number = self.journal.lock().number() + 1;
        let next = Journal::start(self.catalog.root(), number);
        let next = next.map_err(|error| shared.report(error))?;

        let mut journal = self.journal.lock();
        let (keys, trusted) = commit(shared, &mut journal, |state| {
            state.checkpoint_due = false;
            (state.cache.log.begin_checkpoint(), state.trusted)
        })?;
        *journal = next;
        drop(journal);

        let mut state = shared.lock();
        state.horizon = trusted.min(state.trusted);
        if !shared.is_crowded(&state) {
            let waiters = state.awaiting_room.take_all();
            drop(state);
            waiters.answer(Ok(()));
        }
        Ok(Checkpoint {
            next_journal: number,
            keys,
        })
    }

    fn save(&self, checkpoint: Checkpoint) -> Result<()> {
        let shared = self.shared;
        let journals = self.catalog.first_journal()..checkpoint.next_journal;
        if journals.is_empty() {
            return Ok(());
        }
        let saved = self.rewrite(Source::Journals(journals), &|| false);
        match saved {
            // The clock stepped back, and the horizon with it.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                return self.save(checkpoint);
            }
            saved => saved.map_err(|error| shared.report(error))?,
        }

        let mut state = shared.lock();
        let pins = state.cache.log.end_checkpoint(checkpoint.keys);
        state.merge_due = true;
        drop(state);
        drop(pins);
        shared.wake_merger.notify_one();
        self.tidy_cache();
        Ok(())
    }

    /// Replaces `source` with one table. It ends with `Interrupted` if `give_up` says so.
    pub(crate) fn rewrite(&self, source: Source, give_up: &dyn Fn() -> bool) -> io::Result<()> {
        let shared = self.shared;
        let horizon = self.horizon();
        let carry_on = || {
            shared.lock().note_progress();
            // If the clock has stepped back, what had expired counts again.
            match give_up() || self.horizon() < horizon {
                true => Err(io::ErrorKind::Interrupted.into()),
                false => Ok(()),
            }
        };
        let rewrite = Rewrite {
            source,
            horizon,
            earliest: shared.earliest.get(),
            carry_on: &carry_on,
        };
        // The old tables are dropped after the lock is, since that deletes their files.
        let publish = |tables| mem::replace(&mut shared.lock().tables, tables);
        catching_panics(|| self.catalog.rewrite(rewrite, publish))
    }

    /// The state's horizon, unless the clock is behind it.
    pub(crate) fn horizon(&self) -> UnixMillis {
        let now = self.shared.options.clock.now().max(0);
        self.shared.lock().horizon.clamp(0, now)
    }

    /// Evicts what has expired, as the tables may have dropped it, and what no longer fits.
    pub(crate) fn tidy_cache(&self) {
        let horizon = self.horizon();
        let len = self.shared.lock().cache.len();
        for start in (0..len).step_by(SLICE).rev() {
            let cache = &mut self.shared.lock().cache;
            cache.tidy(start..start + SLICE, horizon);
        }
    }
}
