//! What callers and the store's threads share. Nobody touches the disk while holding its lock.

use std::collections::VecDeque;
use std::{hint, io};

use counterstore_core::{Error, Result, UnixMillis};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::cache::Cache;
use crate::clock::{self, Earliest};
use crate::disk::Tables;
use crate::error::{closed, from_io};
use crate::load::{Load, Loaded};
use crate::options::Options;
use crate::waiters::{Ticket, Waiters};

/// How often a thread tries the lock before it sleeps, which is for as long as a few calls take.
const SPINS: usize = 200;

pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) earliest: Earliest,
    state: Mutex<State>,
    pub(crate) wake_committer: Condvar,
    pub(crate) wake_keeper: Condvar,
    pub(crate) wake_merger: Condvar,
    pub(crate) wake_reader: Condvar,
    /// Signals [`State::finished`] to the watchdog, and to a thread that is dropping the store.
    pub(crate) wake_finished: Condvar,
}

pub(crate) struct State {
    pub(crate) cache: Cache,
    pub(crate) tables: Tables,
    /// Whether writes have left the cache's log, but are not yet on disk.
    pub(crate) committing: bool,
    /// Why they are not, until the committer gets them there. Meanwhile every call fails.
    pub(crate) failure: Option<Error>,
    pub(crate) checkpoint_due: bool,
    pub(crate) merge_due: bool,
    /// The time of this process's last write, plus how long it has been idle since. Nothing is
    /// reclaimed by a later time, so a wrong clock costs nothing until somebody writes under it.
    pub(crate) trusted: UnixMillis,
    /// Tables may drop what expired by this time, as no write in the journal builds on it.
    pub(crate) horizon: UnixMillis,
    pub(crate) loads: VecDeque<(Load, Ticket)>,
    // Waiters stay here until they are answered, so that a stuck thread cannot strand them.
    pub(crate) awaiting_load: Waiters<Loaded>,
    pub(crate) awaiting_commit: Waiters<()>,
    pub(crate) awaiting_room: Waiters<()>,
    pub(crate) awaiting_sweep: Waiters<()>,
    pub(crate) awaiting_finish: Waiters<()>,
    pub(crate) closing: bool,
    pub(crate) finished: bool,
}

impl State {
    pub(crate) fn check_running(&self) -> Result<()> {
        match &self.failure {
            _ if self.closing => Err(closed()),
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// Whether memory holds writes that the disk does not.
    pub(crate) fn is_ahead_of_disk(&self) -> bool {
        self.committing || self.cache.log.has_pending()
    }

    /// Tells the watchdog that a long job is getting on.
    pub(crate) fn note_progress(&mut self) {
        self.awaiting_room.looks = 0;
        self.awaiting_sweep.looks = 0;
        self.awaiting_finish.looks = 0;
    }
}

impl Shared {
    pub(crate) fn new(
        options: Options,
        created_at: UnixMillis,
        cache: Cache,
        tables: Tables,
    ) -> Self {
        let state = State {
            checkpoint_due: cache.log.backlog() > options.budget.backlog(),
            cache,
            tables,
            committing: false,
            failure: None,
            merge_due: false,
            trusted: 0,
            horizon: 0,
            loads: VecDeque::new(),
            awaiting_load: Waiters::default(),
            awaiting_commit: Waiters::default(),
            awaiting_room: Waiters::default(),
            awaiting_sweep: Waiters::default(),
            awaiting_finish: Waiters::default(),
            closing: false,
            finished: false,
        };
        Self {
            options,
            earliest: Earliest::new(created_at),
            state: Mutex::new(state),
            wake_committer: Condvar::new(),
            wake_keeper: Condvar::new(),
            wake_merger: Condvar::new(),
            wake_reader: Condvar::new(),
            wake_finished: Condvar::new(),
        }
    }

    /// The mutex alone would yield before one call is over, and a checkpoint or a merge would then
    /// keep the core for a whole time slice.
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        for _ in 0..SPINS {
            match self.state.try_lock() {
                Some(state) => return state,
                None => hint::spin_loop(),
            }
        }
        self.state.lock()
    }

    /// The time for a call, unless it cannot be right.
    pub(crate) fn now(&self) -> Result<UnixMillis> {
        clock::check(
            &self.options.path,
            self.options.clock.now(),
            self.earliest.get(),
        )
    }

    pub(crate) fn report(&self, error: io::Error) -> Error {
        from_io(&self.options.path, error)
    }

    /// Whether writers must wait for a checkpoint, to keep memory and the journal bounded.
    pub(crate) fn is_crowded(&self, state: &State) -> bool {
        state.cache.log.backlog() > 2 * self.options.budget.backlog() || state.cache.overflows()
    }

    pub(crate) fn request_checkpoint(&self, state: &mut State) {
        state.checkpoint_due = true;
        self.wake_keeper.notify_one();
    }

    /// Refuses new calls, and tells the threads to save everything and end.
    pub(crate) fn begin_closing(&self) {
        self.lock().closing = true;
        self.wake_committer.notify_one();
        self.wake_keeper.notify_one();
        self.wake_merger.notify_one();
        self.wake_reader.notify_one();
    }

    /// Answers those who are closing or dropping the store, and any call that is left.
    pub(crate) fn finish(&self, result: Result<()>) {
        let mut state = self.lock();
        (state.closing, state.finished) = (true, true);
        state.failure = result.clone().err();
        let waiters = state.awaiting_finish.take_all();
        drop(state);
        self.dismiss_calls(result.clone().err().unwrap_or_else(closed));
        waiters.answer(result);
        self.wake_finished.notify_all();
    }

    pub(crate) fn dismiss_calls(&self, error: Error) {
        let mut state = self.lock();
        state.loads.clear();
        let loads = state.awaiting_load.take_all();
        let others = [
            state.awaiting_commit.take_all(),
            state.awaiting_room.take_all(),
            state.awaiting_sweep.take_all(),
        ];
        drop(state);
        for waiters in others {
            waiters.answer(Err(error.clone()));
        }
        loads.answer(Err(error));
    }
}

#[cfg(test)]
impl Shared {
    pub(crate) fn without_threads() -> Self {
        let options = Options::new("unused".into());
        Self::new(options, 0, Cache::new(1 << 20), Tables::default())
    }
}
