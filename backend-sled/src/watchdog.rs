//! The deadline on the disk. Neither a sync nor sled's flush can be given one of its own.

use std::io;
use std::time::Duration;

use crate::shared::Shared;
use crate::waiters::Waiters;

/// For how long callers wait for a thread that makes no progress.
pub(crate) const STALL_LIMIT: Duration = Duration::from_secs(60);

/// Counting looks, not elapsed time, keeps a suspended process from seeming stalled.
const LOOKS: u32 = 60;

/// Fails the calls that wait in vain, until the store has closed. If the disk comes back, so does
/// the store. If it does not, the stuck threads keep the directory's lock.
pub(crate) fn run(shared: &Shared, limit: Duration) {
    loop {
        let mut state = shared.lock();
        let wake = &shared.wake_finished;
        wake.wait_while_for(&mut state, |state| !state.finished, limit / LOOKS);
        if state.finished {
            return;
        }
        let closing_is_stuck = look(&mut state.awaiting_finish);
        let call_is_stuck = look(&mut state.awaiting_load)
            | look(&mut state.awaiting_commit)
            | look(&mut state.awaiting_room)
            | look(&mut state.awaiting_sweep);
        drop(state);
        if closing_is_stuck || call_is_stuck {
            let cause = format!("its disk has not answered for {limit:?}");
            let error = shared.report(io::Error::other(cause));
            tracing::error!("{}", error.message());
            match closing_is_stuck {
                true => shared.finish(Err(error)),
                false => shared.dismiss_calls(error),
            }
        }
    }
}

/// Says whether these callers have waited too long.
fn look<T: Clone>(waiters: &mut Waiters<T>) -> bool {
    waiters.looks = if waiters.is_empty() {
        0
    } else {
        waiters.looks + 1
    };
    waiters.looks > LOOKS
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::thread;

    use counterstore_core::{CounterStore, ErrorKind, Expiry};
    use futures_executor::block_on;
    use futures_util::FutureExt;

    use super::*;
    use crate::store::SledStore;
    use crate::threads::Running;

    #[test]
    fn a_stalled_disk_fails_calls_instead_of_hanging_them() {
        // No read and no commit ever ends.
        let shared = Arc::new(Shared::without_threads());
        let store = SledStore::new(Running(shared.clone()));
        let mut write = store.incr_with_ttl("key", 1, Expiry::Never);
        let mut listing = store.list("");
        let waiting =
            (&mut write).now_or_never().is_none() && (&mut listing).now_or_never().is_none();

        let watchdog = thread::spawn(move || run(&shared, Duration::from_millis(6)));

        assert!(waiting);
        let errors = [
            block_on(write).unwrap_err(),
            block_on(listing).unwrap_err(),
            block_on(store.close()).unwrap_err(),
        ];
        for error in &errors {
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(error.message().contains("has not answered"), "{error}");
        }
        assert_eq!(
            errors.map(|error| error.outcome_unknown()),
            [true, false, true]
        );
        watchdog.join().unwrap();
    }
}
