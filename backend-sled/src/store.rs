//! The caller's side: evaluate against the cache, then wait for whatever the threads must do.

use std::fmt;
use std::sync::Arc;

use counterstore_core::driver::evaluate;
use counterstore_core::{CounterStore, Error, List, Page, Reply, Result, async_trait};

use crate::cache::CachedRecords;
use crate::load::{Load, Loaded};
use crate::options::Durability;
use crate::shared::{Shared, State};
use crate::threads::Running;
use crate::waiters::Wait;

/// A [`CounterStore`] in a directory, which one process uses at a time.
///
/// Clones share the store. Dropping the last one saves everything and releases the directory,
/// and blocks its thread until then; [`close`](CounterStore::close) does so without blocking.
///
/// While the disk is full or the process is out of descriptors, calls may fail. The store serves
/// again by itself when the shortage is over.
#[derive(Clone)]
pub struct SledStore(Arc<Running>);

impl SledStore {
    pub(crate) fn new(running: Running) -> Self {
        Self(Arc::new(running))
    }

    /// Gives back the room of every key that has expired, now, by rewriting the whole store.
    ///
    /// A store that is written to does this by itself, so few programs need to call it.
    pub async fn sweep(&self) -> Result<()> {
        let swept = {
            let mut state = self.shared().lock();
            state.check_running()?;
            state.trusted = self.shared().now()?;
            state.awaiting_sweep.join()
        };
        self.shared().wake_merger.notify_one();
        swept.answered().await
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }

    async fn load(&self, load: Load) -> Result<Loaded> {
        let loaded = {
            let mut state = self.shared().lock();
            state.check_running()?;
            let loaded = state.awaiting_load.join();
            let ticket = state.awaiting_load.ticket();
            state.loads.push_back((load, ticket));
            loaded
        };
        self.shared().wake_reader.notify_one();
        loaded.answered().await
    }

    /// What a reply based on `state` must wait for, so that a crash cannot make it untrue.
    fn commit_barrier(&self, state: &mut State) -> Option<Wait<()>> {
        let is_durable = self.shared().options.durability == Durability::Commit;
        (is_durable && state.is_ahead_of_disk()).then(|| state.awaiting_commit.join())
    }

    /// Applies `list` to the cache, in one step that dropping a future cannot interrupt.
    fn attempt(&self, list: List<'_>, mind_crowding: bool) -> Result<Attempt> {
        let shared = self.shared();
        let mut guard = shared.lock();
        let state = &mut *guard;
        state.check_running()?;
        let now = shared.now()?;
        let mut records = CachedRecords {
            cache: &mut state.cache,
            is_new: |key: &str| state.tables.rule_out(key),
            missed: false,
        };
        let (reply, changes) = match evaluate(list, now, &mut records) {
            Ok((reply, changes)) => (Ok(reply), changes),
            Err(_) if records.missed => return Ok(Attempt::Missed),
            // An error such as "wrong type" reveals a write as much as a reply does.
            Err(error) => (Err(error), Default::default()),
        };

        let wrote = !changes.is_empty();
        let starts_commit = wrote && !state.cache.log.has_pending();
        if wrote {
            if mind_crowding && shared.is_crowded(state) {
                shared.request_checkpoint(state);
                return Ok(Attempt::Crowded(state.awaiting_room.join()));
            }
            for change in changes {
                state.cache.write(change);
            }
            state.cache.trim();
            (state.trusted, state.horizon) = (now, state.horizon.min(now));
            let is_behind = state.cache.log.backlog() > shared.options.budget.backlog();
            if shared.earliest.note_write(now) || (is_behind && !state.checkpoint_due) {
                shared.request_checkpoint(state);
            }
        }
        let barrier = self.commit_barrier(state);
        drop(guard);
        if barrier.is_some() || starts_commit {
            shared.wake_committer.notify_one();
        }
        Ok(Attempt::Evaluated {
            reply,
            wrote,
            barrier,
        })
    }
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Attempt {
    Crowded(Wait<()>),
    Missed,
    Evaluated {
        reply: Result<Reply>,
        wrote: bool,
        barrier: Option<Wait<()>>,
    },
}

#[async_trait]
impl CounterStore for SledStore {
    async fn apply(&self, list: List<'_>) -> Result<Reply> {
        // A call waits once for room and once for the reader, so none can starve.
        let mut mind_crowding = true;
        let mut _pinned;
        loop {
            match self.attempt(list, mind_crowding)? {
                Attempt::Crowded(room) => {
                    room.answered().await?;
                    mind_crowding = false;
                }
                Attempt::Missed => _pinned = self.load(Load::needed_by(list)).await?.pins,
                Attempt::Evaluated {
                    reply,
                    wrote,
                    barrier,
                } => {
                    if let Some(commit) = barrier
                        && let Err(error) = commit.answered().await
                    {
                        return Err(if wrote {
                            error.with_outcome_unknown()
                        } else {
                            error
                        });
                    }
                    return reply;
                }
            }
        }
    }

    async fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page> {
        let (prefix, after) = (prefix.into(), cursor.map(String::from));
        let page = self.load(Load::Page { prefix, after }).await?.page;
        let barrier = {
            let mut state = self.shared().lock();
            state.check_running()?;
            self.commit_barrier(&mut state)
        };
        if let Some(commit) = barrier {
            self.shared().wake_committer.notify_one();
            commit.answered().await?;
        }
        Ok(page)
    }

    fn needs_tokio(&self) -> bool {
        false
    }

    async fn close(&self) -> Result<()> {
        self.shared().begin_closing();
        let finish = {
            let mut state = self.shared().lock();
            if state.finished {
                let failure = state.failure.clone();
                return failure.map_or(Ok(()), |error| Err(error.with_outcome_unknown()));
            }
            state.awaiting_finish.join()
        };
        finish.answered().await.map_err(Error::with_outcome_unknown)
    }
}

impl fmt::Debug for SledStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.shared().options;
        f.debug_struct("SledStore")
            .field("path", &options.path)
            .field("durability", &options.durability)
            .finish_non_exhaustive()
    }
}
