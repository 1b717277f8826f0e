//! The deadline on the disk. Neither a sync nor sled's flush can be given one of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::shared::Shared;

/// For how long the keeper or the reader may make no progress. The keeper takes the journal's
/// lock in every round, so a stuck committer stops it too.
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

/// For how many looks in a row a busy thread's count of steps has stood still.
#[derive(Default)]
struct Stillness {
    steps: u64,
    looks: u32,
}

impl Stillness {
    fn look(&mut self, steps: u64, is_busy: bool) {
        let is_still = is_busy && steps == self.steps;
        self.looks = if is_still { self.looks + 1 } else { 0 };
        self.steps = steps;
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
        let (mut keeper, mut reader) = (Stillness::default(), Stillness::default());
        while keeper.looks.max(reader.looks) < LOOKS {
            if self.ended.recv_timeout(limit / LOOKS) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            keeper.look(self.steps.load(Ordering::Relaxed), true);
            let state = shared.state.lock();
            reader.look(state.reads_done, !state.awaiting_read.is_empty());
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

    #[test]
    fn a_stalled_read_fails_though_the_keeper_goes_on() {
        let shared = Arc::new(Shared::new(&SledStore::builder("unused")));
        let store = SledStore::new(shared.clone());
        let mut call = store.get("unknown");
        let waiting = (&mut call).now_or_never().is_none();

        let (watchdog, progress) = Watchdog::new();
        std::thread::scope(|scope| {
            let watching = scope.spawn(|| watchdog.run(&shared, Duration::from_millis(60)));
            for _ in (0..20_000).take_while(|_| !watching.is_finished()) {
                progress.step();
                std::thread::sleep(Duration::from_millis(1));
            }
            drop(progress);
        });
        shared.finish();

        assert!(waiting);
        let error = block_on(call).unwrap_err();
        assert!(error.message().contains("has not answered"), "{error}");
    }
}
