//! The thread that makes writes durable: whatever is pending goes to the journal in one sync.

use std::time::Duration;

use counterstore_core::Result;
use parking_lot::Mutex;

use crate::disk::Journal;
use crate::options::Durability;
use crate::shared::{Shared, State};

/// How long writes gather under [`Durability::Periodic`], and how soon a failed commit is retried.
const PERIOD: Duration = Duration::from_millis(100);

/// Ends with a commit that follows the store's last write.
pub(crate) fn run(shared: &Shared, journal: &Mutex<Journal>) {
    loop {
        let mut state = shared.lock();
        let wake = &shared.wake_committer;
        wake.wait_while(&mut state, |state| {
            !state.closing && !state.is_ahead_of_disk() && state.awaiting_commit.is_empty()
        });
        if shared.options.durability == Durability::Periodic || state.failure.is_some() {
            wake.wait_while_for(&mut state, |state| !state.closing, PERIOD);
        }
        let is_last = state.closing;
        drop(state);
        // A failure stays in the state, for callers to see.
        let _ = commit(shared, &mut journal.lock(), |_| ());
        if is_last {
            return;
        }
    }
}

/// Syncs the pending writes, then answers everyone who was waiting when it took them. `on_taking`
/// sees the state at that moment.
///
/// Writes that fail stay with the journal, and go first the next time.
pub(crate) fn commit<T>(
    shared: &Shared,
    journal: &mut Journal,
    on_taking: impl FnOnce(&mut State) -> T,
) -> Result<T> {
    let committed = journal.flush().and_then(|()| {
        let mut state = shared.lock();
        let changes = state.cache.log.take_pending();
        state.committing |= !changes.is_empty();
        let taken = (state.awaiting_commit.ticket(), on_taking(&mut state));
        drop(state);
        journal.append(&changes).map(|()| taken)
    });

    let committed = committed.map_err(|error| shared.report(error));
    let mut state = shared.lock();
    state.committing = committed.is_err();
    let earlier = std::mem::replace(&mut state.failure, committed.as_ref().err().cloned());
    let waiters = match &committed {
        Ok((ticket, _)) => state.awaiting_commit.take(*ticket),
        Err(_) => state.awaiting_commit.take_all(),
    };
    drop(state);
    waiters.answer(committed.as_ref().map(drop).map_err(Clone::clone));

    match (&committed, earlier) {
        (Err(error), None) => {
            tracing::error!("{}", error.message());
            // This may be another thread's commit, and the committer is the one to retry it.
            shared.wake_committer.notify_one();
        }
        (Ok(_), Some(_)) => {
            tracing::info!(path = ?shared.options.path, "the sled store serves again")
        }
        _ => {}
    }
    committed.map(|(_, seen)| seen)
}
