//! Whose directory it is: its format version and its lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{process, thread};

use super::{file_names, if_found, seal, sync_directory};
use crate::error::damaged;

const VERSION: u32 = 1;
const FORMAT: &str = "counterstore.format";
/// The format file's name until the store is whole. Nothing has been acknowledged before then.
const UNFINISHED_FORMAT: &str = "counterstore.format.new";
const FORMAT_PREFIX: &str = "counterstore-sled ";
const LOCK: &str = "counterstore.lock";

/// What file systems and tools leave in a directory that its owner thinks of as empty.
const CLUTTER: [&str; 4] = ["lost+found", ".DS_Store", ".gitignore", ".gitkeep"];

/// A store's directory, locked against other stores until this is dropped.
pub(crate) struct Directory {
    path: PathBuf,
    lock: File,
}

impl Directory {
    /// Waits for the lock. A directory that is not ours is refused before anything is put in it.
    pub(super) fn lock(
        path: &Path,
        timeout: Duration,
        give_up: &dyn Fn() -> bool,
    ) -> io::Result<Self> {
        // The process may change its working directory while the store is open.
        let path = std::path::absolute(path)?;
        match if_found(file_names(&path))? {
            Some(names) => check_ownership(&path, &names)?,
            None => fs::create_dir_all(&path)?,
        }
        let mut options = File::options();
        let lock = options
            .create(true)
            .truncate(false)
            .write(true)
            .open(path.join(LOCK))?;
        if !wait_for_lock(&lock, timeout, give_up)? {
            return Err(in_use(&path, timeout));
        }
        Ok(Self { path, lock })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn is_created(&self) -> io::Result<bool> {
        has_format(&self.path)
    }

    pub(super) fn begin_creating(&self) -> io::Result<()> {
        let mut format = File::create(self.path.join(UNFINISHED_FORMAT))?;
        writeln!(format, "{FORMAT_PREFIX}{VERSION}")?;
        format.sync_all()?;
        sync_directory(&self.path)
    }

    pub(super) fn finish_creating(&self) -> io::Result<()> {
        fs::rename(self.path.join(UNFINISHED_FORMAT), self.path.join(FORMAT))?;
        sync_directory(&self.path)?;
        // The directory may be new too. Its parents need not be readable, so this is best effort.
        self.path
            .ancestors()
            .skip(1)
            .for_each(|parent| drop(sync_directory(parent)));
        Ok(())
    }

    /// Leaves this process's id for whoever times out on the lock. It is only a hint.
    pub(super) fn claim(&self) {
        let _ = (&self.lock).write_all(format!("{:<10}\n", process::id()).as_bytes());
    }

    /// Records what sled's files hold, now that nothing writes to them.
    pub(crate) fn seal(self) {
        // Everything is saved already: without a seal, the next open merely checks less.
        if let Err(error) = seal::write(&self.path) {
            tracing::warn!(%error, path = ?self.path, "the store is saved, but has no checksums");
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = self.lock.unlock();
    }
}

/// Says whether `file` was locked in time.
pub(super) fn wait_for_lock(
    file: &File,
    timeout: Duration,
    give_up: &dyn Fn() -> bool,
) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start.elapsed() >= timeout || give_up() => {
                return Ok(false);
            }
            Err(TryLockError::WouldBlock) => {
                let pause = start.elapsed() / 8;
                thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(20)));
            }
        }
    }
}

/// Another process may be creating the store. It makes the unfinished format file first and
/// renames it last, so looking for the two in that order, after listing, cannot miss both.
fn check_ownership(path: &Path, names: &[String]) -> io::Result<()> {
    let unfinished = path.join(UNFINISHED_FORMAT).try_exists()?;
    if has_format(path)? || unfinished {
        return Ok(());
    }
    match names
        .iter()
        .find(|name| *name != LOCK && !CLUTTER.contains(&name.as_str()))
    {
        None => Ok(()),
        Some(_) if names.iter().any(|name| name == LOCK) => {
            Err(damaged(format_args!("{FORMAT} is missing")))
        }
        Some(name) => Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            format!(
                "the directory holds something else, such as {name:?}; name a new or empty one"
            ),
        )),
    }
}

/// Whether there is a format file. One that this release cannot read is an error.
fn has_format(path: &Path) -> io::Result<bool> {
    let Some(file) = if_found(File::open(path.join(FORMAT)))? else {
        return Ok(false);
    };
    let mut bytes = Vec::new();
    file.take(64).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let version = text
        .lines()
        .next()
        .and_then(|line| line.strip_prefix(FORMAT_PREFIX));
    match version.and_then(|version| version.parse().ok()) {
        Some(VERSION) => Ok(true),
        Some(newer) if newer > VERSION => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!(
                "it is in format {newer}, and this release reads format {VERSION}; upgrade counterstore"
            ),
        )),
        _ => Err(damaged(format_args!("{FORMAT} names no format"))),
    }
}

fn in_use(path: &Path, timeout: Duration) -> io::Error {
    let claim = fs::read_to_string(path.join(LOCK)).unwrap_or_default();
    let holder = match claim.trim().parse::<u32>() {
        Ok(id) if id == process::id() => "this process, which should share one store".into(),
        Ok(id) => format!("process {id}, probably a running service or another command"),
        Err(_) => "another process, probably a running service or another command".into(),
    };
    io::Error::other(format!(
        "after {timeout:?} it is still locked by {holder}. A sled store serves one process at a \
         time; to share counters between processes, use a redis:// store"
    ))
}
