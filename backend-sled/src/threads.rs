//! The life of the store's threads: opening, running and closing.

use std::io;
use std::sync::Arc;
use std::thread::{self, Scope};

use counterstore_core::{Result, UnixMillis};
use futures_channel::oneshot;
use parking_lot::Mutex;

use crate::cache::Cache;
use crate::disk::{self, Catalog, Journal};
use crate::error::{catching_panics, closed, from_io};
use crate::keeper::Keeper;
use crate::options::Options;
use crate::shared::Shared;
use crate::watchdog::{self, STALL_LIMIT};
use crate::{clock, committer, merger, reader};

/// A store's threads. Dropping this closes the store, and waits for that.
pub(crate) struct Running(pub(crate) Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.begin_closing();
        let mut state = self.0.lock();
        // The watchdog ends a wait that it knows of.
        let _waiting = state.awaiting_finish.join();
        let wake = &self.0.wake_finished;
        wake.wait_while(&mut state, |state| !state.finished);
    }
}

/// Opens the store on a new thread, which stays on as its watchdog.
pub(crate) async fn start(options: Options) -> Result<Running> {
    let path = options.path.clone();
    let now = clock::check(&path, options.clock.now(), 0)?;
    let (opened, running) = oneshot::channel();
    let open_and_watch = move || {
        match catching_panics(|| open(options, now, &|| opened.is_canceled())) {
            Ok(shared) => {
                // If the caller has gone, this drops the store, which closes it.
                drop(opened.send(Ok(Running(shared.clone()))));
                watchdog::run(&shared, STALL_LIMIT);
            }
            Err(error) => drop(opened.send(Err(error))),
        }
    };
    let spawned = named("watchdog").spawn(open_and_watch);
    spawned.map_err(|error| from_io(&path, error))?;
    let running = running.await.map_err(|_| closed())?;
    running.map_err(|error| from_io(&path, error))
}

fn open(options: Options, now: UnixMillis, give_up: &dyn Fn() -> bool) -> io::Result<Arc<Shared>> {
    let mut cache = Cache::new(options.budget.entries());
    let (catalog, journal) =
        disk::open(&options, now, give_up, &mut |change| cache.replay(change))?;
    let shared = Shared::new(options, catalog.created_at(), cache, catalog.tables());
    let shared = Arc::new(shared);
    let for_keeper = shared.clone();
    named("keeper").spawn(move || {
        let worked = catching_panics(|| work(&for_keeper, catalog, journal));
        let failure = for_keeper.lock().failure.clone();
        let worked = worked.map_err(|error| for_keeper.report(error));
        for_keeper.finish(failure.map_or(worked, Err));
    })?;
    Ok(shared)
}

/// Runs the four workers until the store closes, then lets go of the directory.
fn work(shared: &Shared, catalog: Catalog, journal: Journal) -> io::Result<()> {
    let journal = &Mutex::new(journal);
    let keeper = &Keeper {
        shared,
        catalog: &catalog,
        journal,
        unfinished: Mutex::default(),
    };
    thread::scope(|scope| {
        let _closing = CloseOnExit(shared);
        spawn(scope, shared, "commit", || committer::run(shared, journal))?;
        spawn(scope, shared, "reader", || reader::run(shared))?;
        spawn(scope, shared, "merger", || merger::run(keeper))?;
        keeper.run();
        io::Result::Ok(())
    })?;

    if let Err(error) = merger::before_closing(keeper) {
        tracing::warn!("{}; it will be slower to open", error.message());
    }
    journal.lock().note_end();
    let tables = std::mem::take(&mut shared.lock().tables);
    drop(tables);
    Ok(())
}

fn spawn<'a>(
    scope: &'a Scope<'a, '_>,
    shared: &'a Shared,
    job: &str,
    run: impl FnOnce() + Send + 'a,
) -> io::Result<()> {
    let worker = move || {
        let _closing = CloseOnExit(shared);
        run();
    };
    named(job).spawn_scoped(scope, worker).map(drop)
}

/// The store cannot go on without a worker that has panicked, or that could not be started.
struct CloseOnExit<'a>(&'a Shared);

impl Drop for CloseOnExit<'_> {
    fn drop(&mut self) {
        self.0.begin_closing();
    }
}

fn named(job: &str) -> thread::Builder {
    // Nothing here recurses, and whole stacks count against a limit such as `ulimit -d`.
    thread::Builder::new()
        .name(format!("sled-{job}"))
        .stack_size(512 << 10)
}
