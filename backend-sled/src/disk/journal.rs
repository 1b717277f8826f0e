//! The write-ahead journal: numbered files that hold the commits not yet safe in sled.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write as _};
use std::mem;
use std::path::{Path, PathBuf};

use super::frame::{self, Contents};
use super::{file_names, sync_directory};
use crate::batch::{Batch, Write};
use crate::error::damaged;

/// How many zeros are written ahead of the frames. A sync that does not grow the file has no
/// metadata to write, which makes it cheaper than an append's.
const HEADROOM: usize = 256 << 10;

/// The journal file that commits go to.
pub(crate) struct Journal {
    name: JournalFile,
    file: File,
    /// Where the next frame goes.
    end: u64,
    /// Where the zeros end.
    allocated: u64,
    /// The sum of this file's frames.
    batch: Batch,
    /// Whether a write has failed, after which nobody knows what the file holds.
    broken: Option<io::ErrorKind>,
}

impl Journal {
    /// Starts an empty journal.
    pub(super) fn start(root: &Path, number: u64) -> io::Result<Self> {
        let name = JournalFile {
            root: root.into(),
            number,
        };
        let file = File::create(name.path())?;
        sync_directory(root)?;
        Ok(Self {
            name,
            file,
            end: 0,
            allocated: 0,
            batch: Batch::default(),
            broken: None,
        })
    }

    /// Puts `writes` on disk, all or none.
    pub(crate) fn append(&mut self, writes: &[Write]) -> io::Result<()> {
        if let Some(kind) = self.broken {
            return Err(kind.into());
        }
        if writes.is_empty() {
            return Ok(());
        }
        self.sync_frame(writes)
            .inspect_err(|error| self.broken = Some(error.kind()))
    }

    fn sync_frame(&mut self, writes: &[Write]) -> io::Result<()> {
        let mut frame = frame::encode(self.end, writes);
        self.end += frame.len() as u64;
        if self.end > self.allocated {
            frame.extend_from_slice(&[0; HEADROOM]);
            self.file.write_all(&frame)?;
            self.file.seek(SeekFrom::Start(self.end))?;
            self.allocated = self.end + HEADROOM as u64;
        } else {
            self.file.write_all(&frame)?;
        }
        self.file.sync_data()
    }

    /// Adds appended writes to what [`rotate`](Self::rotate) returns. It is a step of its own so
    /// that their callers need not wait for it.
    pub(crate) fn keep_for_checkpoint(&mut self, writes: Vec<Write>) {
        writes.into_iter().for_each(|write| self.batch.add(write));
    }

    /// How badly a checkpoint is needed. The file counts too, since hot keys grow only that.
    pub(crate) fn weight(&self) -> usize {
        self.batch.weight().max((self.end / 2) as usize)
    }

    /// Goes on in a new file, and returns the old one with its writes. `None` if it has none.
    pub(crate) fn rotate(&mut self) -> io::Result<Option<(JournalFile, Batch)>> {
        if self.end == 0 {
            return Ok(None);
        }
        let next = Self::start(&self.name.root, self.name.number + 1);
        let next = next.inspect_err(|error| self.broken = Some(error.kind()))?;
        let finished = mem::replace(self, next);
        Ok(Some((finished.name, finished.batch)))
    }
}

pub(crate) struct JournalFile {
    root: PathBuf,
    pub(crate) number: u64,
}

impl JournalFile {
    /// The journals in `root`, oldest first.
    pub(super) fn list(root: &Path) -> io::Result<Vec<Self>> {
        let number = |name: &String| name.strip_prefix("journal.")?.parse().ok();
        let mut numbers: Vec<u64> = file_names(root)?.iter().filter_map(number).collect();
        numbers.retain(|number| (1..u64::MAX / 2).contains(number));
        numbers.sort_unstable();
        Ok(numbers
            .into_iter()
            .map(|number| Self {
                root: root.into(),
                number,
            })
            .collect())
    }

    pub(super) fn read(&self) -> io::Result<Contents> {
        frame::decode(&fs::read(self.path())?)
            .ok_or_else(|| damaged(format_args!("journal.{} fails its checksum", self.number)))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        File::options().write(true).open(self.path())?.sync_data()
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        fs::remove_file(self.path())
    }

    fn path(&self) -> PathBuf {
        self.root.join(format!("journal.{}", self.number))
    }
}
