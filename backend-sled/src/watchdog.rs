//! The deadline on the disk. Neither a sync nor sled's flush can be given one of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::shared::Shared;

/// For how long the keeper may make no progress. It takes the journal's lock in every round, so
/// a stuck committer stops it too.
pub(crate) const STALL_LIMIT: Duration = Duration::from_secs(60);

/// Counting looks, not elapsed time, keeps a suspended process from seeming stalled.
const LOOKS: u32 = 60;

pub(crate) struct Watchdog {
    steps: Arc<AtomicU64>,
    ended: mpsc::Receiver<()>,
}

/// The keeper's signs of life. Dropping it ends the watchdog.
pub(crate) struct Progress {
    steps: Arc<AtomicU64>,
    _running: mpsc::Sender<()>,
}

impl Progress {
    pub(crate) fn step(&self) {
        self.steps.fetch_add(1, Ordering::Relaxed);
    }
}

impl Watchdog {
    pub(crate) fn new() -> (Self, Progress) {
        let (_running, ended) = mpsc::channel();
        let steps = Arc::new(AtomicU64::new(0));
        (
            Self {
                steps: steps.clone(),
                ended,
            },
            Progress { steps, _running },
        )
    }

    /// After a stall it answers every caller. The stuck threads keep the directory's lock.
    pub(crate) fn run(self, shared: &Shared, limit: Duration) {
        let (mut seen, mut still_for) = (0, 0);
        while still_for < LOOKS {
            if self.ended.recv_timeout(limit / LOOKS) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            let steps = self.steps.load(Ordering::Relaxed);
            still_for = if steps == seen { still_for + 1 } else { 0 };
            seen = steps;
        }
        shared.fail(io::Error::other(format!(
            "its disk has not answered for {limit:?}"
        )));
        shared.finish();
    }
}

#[cfg(test)]
mod tests {
    use counterstore_core::{CounterStore, ErrorKind, Expiry};
    use futures_executor::block_on;
    use futures_util::FutureExt;

    use super::*;
    use crate::SledStore;

    #[test]
    fn a_stalled_disk_fails_calls_instead_of_hanging_them() {
        // A store with no threads: no read and no commit ever ends.
        let shared = Arc::new(Shared::new(&SledStore::builder("unused")));
        shared
            .state
            .lock()
            .cache
            .pin("known", |entry| entry.fill_head(None));
        let store = SledStore::new(shared.clone());
        let mut calls = ["known", "unknown"].map(|key| store.incr_with_ttl(key, 1, Expiry::Never));
        let waiting = calls.iter_mut().all(|call| call.now_or_never().is_none());

        let (watchdog, _progress) = Watchdog::new();
        watchdog.run(&shared, Duration::from_millis(6));

        assert!(waiting);
        let errors = calls.map(|call| block_on(call).unwrap_err());
        let errors = errors.map(|error| (error.kind(), error.outcome_unknown()));
        assert_eq!(
            errors,
            [
                (ErrorKind::Unavailable, true),
                (ErrorKind::Unavailable, false)
            ]
        );
        assert!(block_on(store.close()).is_err());
    }
}
