//! The files of a store, and how they are checked and recovered when it opens.

mod directory;
mod frame;
mod journal;
mod rows;
mod seal;
mod tables;

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use self::directory::Directory;
pub(crate) use self::journal::Journal;
use self::journal::JournalFile;
pub(crate) use self::tables::Tables;
use crate::batch::Batch;
use crate::error::damaged;

/// An open store's files. The directory comes last, so that its lock is dropped last.
pub(crate) struct Disk {
    pub(crate) tables: Tables,
    pub(crate) journal: Journal,
    pub(crate) directory: Directory,
}

impl Disk {
    pub(crate) fn open(
        path: &Path,
        lock_timeout: Duration,
        give_up: &dyn Fn() -> bool,
    ) -> io::Result<Self> {
        let directory = Directory::lock(path, lock_timeout, give_up)?;
        if directory.is_created()? {
            Self::recover(directory)
        } else {
            Self::create(directory)
        }
    }

    fn create(directory: Directory) -> io::Result<Self> {
        directory.begin_creating()?;
        directory.claim();
        let tables = Tables::create(directory.path())?;
        let journal = Journal::start(directory.path(), 1)?;
        directory.finish_creating()?;
        Ok(Self {
            tables,
            journal,
            directory,
        })
    }

    fn recover(directory: Directory) -> io::Result<Self> {
        // Opening sled rewrites its files, so every check that can do without it comes first.
        let root = directory.path();
        seal::check(root)?;
        let files = JournalFile::list(root)?;
        let (Some(oldest), Some(newest)) = (files.first(), files.last()) else {
            return Err(damaged("its journal is missing"));
        };
        let contents: Vec<_> = files
            .iter()
            .map(JournalFile::read)
            .collect::<io::Result<_>>()?;
        Tables::check_present(root)?;

        seal::remove(root)?;
        directory.claim();
        let tables = Tables::open(root)?;
        // sled takes damage for a torn write, and goes back to an older state without a word.
        let saved = tables.last_journal()?;
        if !(oldest.number - 1..=newest.number).contains(&saved) {
            return Err(damaged(
                "its sled files and its journal are from different times",
            ));
        }

        let mut batch = Batch::default();
        for (file, contents) in files.iter().zip(contents) {
            if file.number > saved {
                if contents.torn && file.number != newest.number {
                    return Err(damaged(format_args!(
                        "journal.{} is cut short",
                        file.number
                    )));
                }
                contents
                    .writes
                    .into_iter()
                    .for_each(|write| batch.add(write));
            }
        }

        // The usual case, after a clean close: one journal, with nothing in it.
        let mut next = newest.number;
        if saved + 1 != next || batch.weight() > 0 {
            // A kill can come between a commit's write and its sync. Were a power cut then to
            // take that commit, the part of it that had reached sled would stay.
            newest.sync()?;
            batch
                .into_sorted()
                .iter()
                .try_for_each(|write| tables.store(write))?;
            tables.sync(newest.number)?;
            next += 1;
        }
        let journal = Journal::start(root, next)?;
        files
            .iter()
            .filter(|file| file.number < next)
            .try_for_each(JournalFile::remove)?;
        Ok(Self {
            tables,
            journal,
            directory,
        })
    }
}

/// Makes the creation, renaming or removal of a directory's files durable.
fn sync_directory(path: &Path) -> io::Result<()> {
    // Other systems cannot open a directory as a file.
    if cfg!(unix) {
        File::open(path)?.sync_all()?;
    }
    Ok(())
}

/// The names in a directory, sorted.
fn file_names(path: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
    names.sort_unstable();
    Ok(names)
}

/// Turns "not found" into `None`.
fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
