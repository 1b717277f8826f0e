//! The life of the store's threads: opening, running and closing.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use counterstore_core::Result;
use futures_channel::oneshot;
use parking_lot::Mutex;

use crate::disk::Disk;
use crate::error::{closed, from_io};
use crate::keeper::Keeper;
use crate::shared::Shared;
use crate::watchdog::{Progress, STALL_LIMIT, Watchdog};
use crate::{SledBuilder, SledStore, committer, reader};

/// Opens the store on a new thread, which stays on as its watchdog.
pub(crate) async fn start(options: SledBuilder) -> Result<SledStore> {
    let shared = Arc::new(Shared::new(&options));
    let (opened, store) = oneshot::channel();
    let open_and_watch = move || {
        let disk = catching_panics(|| {
            Disk::open(&options.path, options.lock_timeout, &|| {
                opened.is_canceled()
            })
        });
        match disk.and_then(|disk| spawn_workers(&shared, disk)) {
            Ok(watchdog) => {
                // If the caller has gone, this drops the store, which closes it.
                drop(opened.send(Ok(SledStore::new(shared.clone()))));
                watchdog.run(&shared, STALL_LIMIT);
            }
            Err(error) => drop(opened.send(Err(from_io(&shared.path, error)))),
        }
    };
    named("watchdog")
        .spawn(open_and_watch)
        .map_err(|error| closed().with_source(error))?;
    store.await.unwrap_or_else(|_| Err(closed()))
}

fn spawn_workers(shared: &Arc<Shared>, disk: Disk) -> io::Result<Watchdog> {
    if disk.tables.keys("", None).next().is_none() {
        shared.state.lock().cache.loaded_every_key();
    }
    let (watchdog, progress) = Watchdog::new();
    let shared = shared.clone();
    named("keeper").spawn(move || {
        or_fail(&shared, || work(&shared, disk, &progress));
        shared.finish();
    })?;
    Ok(watchdog)
}

/// Runs the three workers until the store closes or fails, then lets go of the directory.
fn work(shared: &Shared, disk: Disk, progress: &Progress) -> io::Result<()> {
    let Disk {
        tables,
        journal,
        directory,
    } = disk;
    let journal = Mutex::new(journal);
    thread::scope(|scope| {
        let (tables, journal) = (&tables, &journal);
        let read = || {
            reader::run(shared, tables);
            Ok(())
        };
        let commit = || committer::run(shared, journal);
        or_fail(shared, || {
            named("reader").spawn_scoped(scope, move || or_fail(shared, read))?;
            named("commit").spawn_scoped(scope, move || or_fail(shared, commit))?;
            Keeper {
                shared,
                tables,
                journal,
                progress,
            }
            .run()
        });
    });
    let settled = tables.close();
    if settled && shared.state.lock().failure.is_none() {
        directory.seal();
    }
    Ok(())
}

fn named(job: &str) -> thread::Builder {
    thread::Builder::new().name(format!("sled-{job}"))
}

fn or_fail(shared: &Shared, job: impl FnOnce() -> io::Result<()>) {
    if let Err(error) = catching_panics(job) {
        shared.fail(error);
    }
}

/// sled asserts on some kinds of damage, and unwraps some I/O errors.
fn catching_panics<T>(job: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let panicked = |_| Err(io::Error::other("one of its threads panicked"));
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(panicked)
}
