//! The thread that makes writes durable: whatever is pending goes to the journal in one sync.

use std::io;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Durability;
use crate::disk::Journal;
use crate::shared::Shared;

/// How long writes gather under [`Durability::Periodic`].
const PERIOD: Duration = Duration::from_millis(100);

pub(crate) fn run(shared: &Shared, journal: &Mutex<Journal>) -> io::Result<()> {
    loop {
        let mut state = shared.state.lock();
        shared.wake_committer.wait_while(&mut state, |state| {
            state.is_running()
                && state.cache.pending_weight() == 0
                && state.awaiting_commit.is_empty()
        });
        if shared.durability == Durability::Periodic {
            let wake = &shared.wake_committer;
            wake.wait_while_for(&mut state, |state| state.is_running(), PERIOD);
        }
        if !state.is_running() {
            return Ok(());
        }
        drop(state);
        commit(shared, &mut journal.lock())?;
    }
}

/// Syncs the pending writes, then answers everyone who was waiting when it began.
pub(crate) fn commit(shared: &Shared, journal: &mut Journal) -> io::Result<()> {
    let mut state = shared.state.lock();
    state.journal_weight += state.cache.pending_weight();
    let writes = state.cache.take_pending();
    let waiting = state.awaiting_commit.len();
    // It stays set after a failed commit, whose writes must never be revealed.
    state.committing |= !writes.is_empty();
    drop(state);

    journal.append(&writes)?;

    let mut state = shared.state.lock();
    state.committing = false;
    let waiters = state.awaiting_commit.take_oldest(waiting);
    drop(state);
    waiters.answer(Ok(()));

    journal.keep_for_checkpoint(writes);
    let mut state = shared.state.lock();
    state.journal_weight = journal.weight();
    if state.wants_checkpoint() {
        shared.wake_keeper.notify_one();
    }
    Ok(())
}
