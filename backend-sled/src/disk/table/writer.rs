//! Making a table.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use counterstore_core::UnixMillis;

use super::database::{PIECE_BYTES, Piece, SEGMENT_BYTES, limit_pages, open_database, pieces};
use super::filter::{FilterBuilder, Fingerprint};
use super::stored::{Folder, MORE, Opened, Summary, Table};
use crate::disk::files::{file_names, sync_tree};
use crate::disk::rows::{self, BLOCK_BYTES};
use crate::error::from_sled;
use crate::options::Budget;

/// sled queues its writes without limit, so they are waited for after this many pieces.
const FLUSH_PIECES: usize = 256;

/// A new table up to this size stays in memory, since it is read back anyway.
const SMALL_BYTES: u64 = 3 << 20;

/// Takes rows in the order of their ids. If it is dropped, its files go.
pub(in crate::disk) struct Writer {
    db: sled::Db,
    /// sled's log. A file is told only of the write errors after its opening.
    log: File,
    filter: FilterBuilder,
    block: Vec<u8>,
    /// Those of the block's heads. Added in one go, they wait for memory side by side.
    fingerprints: Vec<Fingerprint>,
    last_id: Vec<u8>,
    /// The last head's deadline, and what that was at the end of each piece.
    deadline: UnixMillis,
    deadlines: Vec<UnixMillis>,
    summary: Summary,
    folder: Folder,
}

impl Writer {
    /// `keys` is about how many heads it will get.
    pub(in crate::disk) fn new(
        root: &Path,
        number: u64,
        keys: u64,
        budget: Budget,
    ) -> io::Result<Self> {
        let folder = Folder::new(root, number, false);
        fs::create_dir(&folder.path)?;
        let db = open_database(&folder.path, SEGMENT_BYTES)?;
        Ok(Self {
            db,
            log: File::options().write(true).open(folder.path.join("db"))?,
            filter: FilterBuilder::new(keys, budget.filter()),
            block: Vec::new(),
            fingerprints: Vec::new(),
            last_id: Vec::new(),
            deadline: 0,
            deadlines: Vec::new(),
            summary: Summary {
                number,
                keys: 0,
                bytes: 0,
                filter_chunks: 0,
                stale_at: 0,
            },
            folder,
        })
    }

    pub(in crate::disk) fn push_head(&mut self, id: &[u8], value: &[u8]) -> io::Result<()> {
        self.summary.keys += 1;
        self.fingerprints.push(Fingerprint::of(id));
        self.deadline = rows::deadline(value);
        self.push_field(id, value)
    }

    pub(in crate::disk) fn push_field(&mut self, id: &[u8], value: &[u8]) -> io::Result<()> {
        rows::put_row(&mut self.block, id, value);
        id.clone_into(&mut self.last_id);
        if self.block.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        for fingerprint in self.fingerprints.drain(..) {
            self.filter.add(fingerprint);
        }
        let packed = lz4_flex::block::compress_prepend_size(&self.block);
        self.block.clear();
        self.summary.bytes += packed.len() as u64;
        let count = packed.len().div_ceil(PIECE_BYTES);
        for (index, bytes) in packed.chunks(PIECE_BYTES).enumerate() {
            let key = [&self.last_id[..], &[0], &(index as u16).to_be_bytes()].concat();
            let mark = if index + 1 < count { MORE } else { 0 };
            let piece: Piece = (key.into(), [&[mark], bytes].concat().into());
            self.db.insert(&piece.0, &piece.1).map_err(from_sled)?;
            self.deadlines.push(self.deadline);
            limit_pages(&self.db, self.deadlines.len(), &piece, 0)?;
            if self.deadlines.len().is_multiple_of(FLUSH_PIECES) {
                self.db.flush().map_err(from_sled)?;
            }
        }
        Ok(())
    }

    /// Returns the table once all of it is on disk, and has been read back.
    pub(in crate::disk) fn finish(mut self) -> io::Result<Table> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        self.pad_after_blobs()?;
        let path = &self.folder.path;
        self.db.flush().map_err(from_sled)?;
        drop(self.db);

        // Opening it makes sled write the snapshot, after which no opening changes a page.
        let db = open_database(path, SEGMENT_BYTES)?;
        let mut small = (self.summary.bytes <= SMALL_BYTES).then(Vec::new);
        let mut count = 0;
        for piece in pieces(&db, &[], 0) {
            let piece = piece?;
            small.iter_mut().for_each(|all| all.push(piece.clone()));
            count += 1;
        }
        if count != self.deadlines.len() {
            return Err(io::Error::other("sled lost part of a new table"));
        }
        let opened = small.map_or(Opened::Database(db), Opened::Pieces);
        self.log.sync_all()?;

        let filter = self.filter.write(path)?;
        sync_tree(path)?;
        self.deadlines.sort_unstable();
        let summary = Summary {
            filter_chunks: filter.chunks(),
            stale_at: self.deadlines.get(count / 2).copied().unwrap_or_default(),
            ..self.summary
        };
        Ok(Table::new(self.folder, summary, filter, Some(opened)))
    }

    /// Very long keys can still make sled put a page in a file of its own. Opening reads the files
    /// that the last segment points to, and wipes the segment from there if it has no descriptor
    /// for one. So the last segment must point to none.
    fn pad_after_blobs(&self) -> io::Result<()> {
        if !file_names(&self.folder.path.join("blobs"))?.is_empty() {
            let padding = self.db.open_tree("padding").map_err(from_sled)?;
            for round in 0..6 {
                padding
                    .insert([], vec![round; SEGMENT_BYTES / 5])
                    .map_err(from_sled)?;
            }
        }
        Ok(())
    }
}
