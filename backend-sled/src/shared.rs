//! What callers and the store's threads share. Nobody touches the disk while holding its lock.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use counterstore_core::{Clock, Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::batch::Key;
use crate::cache::{self, Cache};
use crate::error::{closed, fatal};
use crate::reader::{Loaded, Read};
use crate::waiters::Waiters;
use crate::{Durability, SledBuilder};

/// The weight of writes that starts a checkpoint early. At twice this, calls wait for it.
const CHECKPOINT_WEIGHT: usize = 16 << 20;

pub(crate) struct Shared {
    pub(crate) path: PathBuf,
    pub(crate) durability: Durability,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) state: Mutex<State>,
    pub(crate) wake_committer: Condvar,
    pub(crate) wake_keeper: Condvar,
    pub(crate) wake_reader: Condvar,
    /// Signals [`State::finished`] to a thread that is dropping the store.
    pub(crate) wake_dropper: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) cache: Cache,
    /// Whether writes have left the cache's pending list, but are not yet on disk.
    pub(crate) committing: bool,
    /// The weight of the commits that await a checkpoint.
    pub(crate) journal_weight: usize,
    /// Whether writes have left the journal's weight, but are not yet in sled.
    pub(crate) checkpointing: bool,
    pub(crate) reads: VecDeque<Read>,
    /// The reader's sign of life.
    pub(crate) reads_done: u64,
    // Waiters stay here until they are answered, so that a stuck thread cannot strand them.
    pub(crate) awaiting_read: Waiters<Loaded>,
    pub(crate) awaiting_commit: Waiters<()>,
    pub(crate) awaiting_checkpoint: Waiters<()>,
    pub(crate) awaiting_finish: Waiters<()>,
    /// The first failure to write. It is final: memory may be ahead of the disk for good.
    pub(crate) failure: Option<Error>,
    pub(crate) closing: bool,
    pub(crate) finished: bool,
}

impl State {
    pub(crate) fn is_running(&self) -> bool {
        !self.closing && self.failure.is_none()
    }

    pub(crate) fn check_healthy(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        self.check_healthy()?;
        if self.closing { Err(closed()) } else { Ok(()) }
    }

    /// Whether memory holds writes that the disk does not.
    pub(crate) fn is_ahead_of_disk(&self) -> bool {
        self.committing || self.cache.pending_weight() > 0
    }

    /// Pins some keys that start with `prefix`, among them all whose writes have not reached sled.
    pub(crate) fn unsaved_keys(&self, prefix: &str) -> Vec<Key> {
        // Looking takes a pass over the whole cache, for each page of a scan.
        match self.checkpointing || self.backlog() > 0 {
            true => self.cache.pinned(prefix),
            false => Vec::new(),
        }
    }

    pub(crate) fn wants_checkpoint(&self) -> bool {
        self.backlog() > CHECKPOINT_WEIGHT || !self.awaiting_checkpoint.is_empty()
    }

    /// Whether calls must wait for a checkpoint, to keep memory and the journal bounded.
    pub(crate) fn is_crowded(&self) -> bool {
        self.backlog() > 2 * CHECKPOINT_WEIGHT || self.cache.weight() > 2 * cache::CAPACITY
    }

    fn backlog(&self) -> usize {
        self.journal_weight + self.cache.pending_weight()
    }
}

impl Shared {
    pub(crate) fn new(options: &SledBuilder) -> Self {
        Self {
            path: options.path.clone(),
            durability: options.durability,
            clock: options.clock.clone(),
            state: Mutex::default(),
            wake_committer: Condvar::new(),
            wake_keeper: Condvar::new(),
            wake_reader: Condvar::new(),
            wake_dropper: Condvar::new(),
        }
    }

    /// Refuses new calls, and tells the threads to save everything and end.
    pub(crate) fn begin_closing(&self) {
        self.state.lock().closing = true;
        self.wake_threads();
    }

    /// Stops the store for good, and answers every call in progress with the first such error.
    pub(crate) fn fail(&self, error: io::Error) {
        let error = fatal(&self.path, error);
        let mut state = self.state.lock();
        let is_first = state.failure.is_none();
        let error = state.failure.get_or_insert(error).clone();
        drop(state);
        if is_first {
            tracing::error!("{}", error.message());
        }
        self.dismiss_calls(&error);
        self.wake_threads();
    }

    /// Answers those who are closing or dropping the store.
    pub(crate) fn finish(&self) {
        let mut state = self.state.lock();
        state.finished = true;
        let (waiters, result) = (state.awaiting_finish.take_all(), state.check_healthy());
        drop(state);
        self.dismiss_calls(&closed());
        waiters.answer(result);
        self.wake_dropper.notify_all();
    }

    fn dismiss_calls(&self, error: &Error) {
        let mut state = self.state.lock();
        state.reads.clear();
        let reads = state.awaiting_read.take_all();
        let commits = state.awaiting_commit.take_all();
        let checkpoints = state.awaiting_checkpoint.take_all();
        drop(state);
        reads.answer(Err(error.clone()));
        commits.answer(Err(error.clone()));
        checkpoints.answer(Err(error.clone()));
    }

    fn wake_threads(&self) {
        self.wake_committer.notify_one();
        self.wake_keeper.notify_one();
        self.wake_reader.notify_one();
    }
}
