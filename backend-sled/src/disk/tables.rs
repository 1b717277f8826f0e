//! Reading and writing the [rows](super::rows) in sled.
//!
//! Only the keeper writes, and it uses no transactions: a crash halfway through a checkpoint is
//! mended by storing the journal again.

use std::fs::{self, File};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use counterstore_core::UnixMillis;
use counterstore_core::driver::{Bytes, Head};

use super::directory::wait_for_lock;
use super::rows::{
    LAST_JOURNAL, Stored, decode_stored, encode_stored, field_key, head_key, index_key, text,
};
use super::{file_names, if_found, sync_directory};
use crate::batch::Write;
use crate::codec::Decoder;
use crate::error::{damaged, from_sled};

pub(super) const SLED: &str = "sled";

/// Small, because hot keys are in our own cache, and sled uses several times what it is told.
const SLED_CACHE_BYTES: u64 = 8 << 20;

/// How long sled's background threads may keep its files after it is dropped.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Tables {
    db: sled::Db,
    path: PathBuf,
    /// sled's log. It stays open, since a file is told only of the write errors after its opening,
    /// and sled's flusher swallows those that it is told of.
    log: File,
    /// Blobs are named by their place in sled's log. Those before this one are synced.
    unsynced_blob: AtomicU64,
}

impl Tables {
    /// Makes an empty database, in place of any that a crash left half made.
    pub(super) fn create(root: &Path) -> io::Result<Self> {
        if_found(fs::remove_dir_all(root.join(SLED)))?;
        fs::create_dir(root.join(SLED))?;
        let tables = Self::open(root)?;
        tables.sync(0)?;
        File::options()
            .write(true)
            .open(tables.path.join("conf"))?
            .sync_all()?;
        Ok(tables)
    }

    /// sled would replace missing files with empty ones.
    pub(super) fn check_present(root: &Path) -> io::Result<()> {
        for name in ["conf", "db"] {
            let file = if_found(fs::metadata(root.join(SLED).join(name)))?;
            if file.is_none_or(|file| file.len() == 0) {
                return Err(damaged(format_args!("{SLED}/{name} is missing or empty")));
            }
        }
        Ok(())
    }

    pub(super) fn open(root: &Path) -> io::Result<Self> {
        let path = root.join(SLED);
        wait_for_release(&path)?;
        // A crash during an earlier open leaves this, and sled would take it for a bad snapshot.
        for name in file_names(&path)? {
            if name.starts_with("snap.") && name.ends_with(".generating") {
                fs::remove_file(path.join(name))?;
            }
        }
        // The periodic flusher stays on: it is also what collects sled's garbage.
        let config = sled::Config::new()
            .path(&path)
            .cache_capacity(SLED_CACHE_BYTES);
        let db = config.open().map_err(from_sled)?;
        // sled has just created or replaced files, and does not sync their names.
        sync_directory(&path)?;
        Ok(Self {
            db,
            log: File::options().write(true).open(path.join("db"))?,
            path,
            unsynced_blob: AtomicU64::new(0),
        })
    }

    /// Closes sled, and says whether its files are final and on disk.
    pub(crate) fn close(self) -> bool {
        drop(self.db);
        // sled may write as it closes, and does not sync that.
        wait_for_release(&self.path).unwrap_or(false) && self.log.sync_all().is_ok()
    }

    pub(crate) fn head(&self, key: &str) -> io::Result<Option<Head>> {
        Ok(self.stored(key)?.map(|stored| stored.head))
    }

    pub(crate) fn field(&self, key: &str, name: &str) -> io::Result<Option<Bytes>> {
        let value = self.db.get(field_key(key, name)).map_err(from_sled)?;
        Ok(value.map(|value| Bytes::from_slice(&value)))
    }

    pub(crate) fn fields(&self, key: &str) -> io::Result<Vec<(String, Bytes)>> {
        let prefix = field_key(key, "");
        let decode = |row: sled::Result<(sled::IVec, sled::IVec)>| {
            let (name, value) = row.map_err(from_sled)?;
            Ok((text(&name[prefix.len()..])?, Bytes::from_slice(&value)))
        };
        self.db.scan_prefix(&prefix).map(decode).collect()
    }

    /// The keys that start with `prefix` and come after `after`, expired or not, in order.
    pub(crate) fn keys(
        &self,
        prefix: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = io::Result<String>> {
        let start = match after.filter(|after| *after >= prefix) {
            Some(after) => Bound::Excluded(head_key(after)),
            None => Bound::Included(head_key(prefix)),
        };
        // No byte of UTF-8 is as high as this.
        let end = Bound::Excluded([&head_key(prefix)[..], &[0xff]].concat());
        let keys = self.db.range((start, end)).keys();
        keys.map(|key| text(&key.map_err(from_sled)?[1..]))
    }

    /// The entries of the expiry index up to `now`, oldest first.
    pub(crate) fn due(
        &self,
        now: UnixMillis,
    ) -> impl Iterator<Item = io::Result<(UnixMillis, String)>> {
        let range = index_key(0, "")..index_key(now.max(0).saturating_add(1), "");
        self.db.range(range).keys().map(|entry| {
            let entry = entry.map_err(from_sled)?;
            let mut entry = Decoder(&entry[1..]);
            let at = entry.instant().flatten();
            Ok((
                at.ok_or_else(|| damaged("its expiry index is malformed"))?,
                text(entry.0)?,
            ))
        })
    }

    /// Says whether the key of a due entry has expired here. If not, the entry is moved or dropped.
    pub(crate) fn confirm_expired(
        &self,
        at: UnixMillis,
        key: &str,
        now: UnixMillis,
    ) -> io::Result<bool> {
        match self
            .stored(key)?
            .filter(|stored| stored.sweep_at == Some(at))
        {
            Some(stored) if !stored.head.is_live(now) => return Ok(true),
            Some(Stored { head, .. }) => self.put(key, &head, Some(at), head.expires_at)?,
            None => self.unindex(key, Some(at))?,
        }
        Ok(false)
    }

    pub(crate) fn store(&self, write: &Write) -> io::Result<()> {
        let key = &*write.key;
        if write.clear_fields {
            for field in self.db.scan_prefix(field_key(key, "")).keys() {
                self.db
                    .remove(field.map_err(from_sled)?)
                    .map_err(from_sled)?;
            }
        }
        for (name, value) in &write.fields {
            self.db
                .insert(field_key(key, name), &value[..])
                .map_err(from_sled)?;
        }
        let Some(head) = &write.head else {
            let old = decode_stored(key, self.db.remove(head_key(key)))?;
            return self.unindex(key, old.and_then(|old| old.sweep_at));
        };
        let indexed = self.stored(key)?.and_then(|old| old.sweep_at);
        let sweep_at = head
            .expires_at
            .map(|deadline| deadline.min(indexed.unwrap_or(deadline)));
        self.put(key, head, indexed, sweep_at)
    }

    /// In this order a crash can leave a spare index entry, but never a key without one.
    fn put(
        &self,
        key: &str,
        head: &Head,
        indexed: Option<UnixMillis>,
        sweep_at: Option<UnixMillis>,
    ) -> io::Result<()> {
        if let Some(at) = sweep_at.filter(|_| sweep_at != indexed) {
            self.db.insert(index_key(at, key), &[]).map_err(from_sled)?;
        }
        let value = encode_stored(sweep_at, head);
        self.db.insert(head_key(key), value).map_err(from_sled)?;
        self.unindex(key, indexed.filter(|_| sweep_at != indexed))
    }

    fn unindex(&self, key: &str, at: Option<UnixMillis>) -> io::Result<()> {
        if let Some(at) = at {
            self.db.remove(index_key(at, key)).map_err(from_sled)?;
        }
        Ok(())
    }

    fn stored(&self, key: &str) -> io::Result<Option<Stored>> {
        decode_stored(key, self.db.get(head_key(key)))
    }

    pub(super) fn last_journal(&self) -> io::Result<u64> {
        let value = self.db.get(LAST_JOURNAL).map_err(from_sled)?;
        let number = value.and_then(|value| Decoder(&value).array());
        number
            .map(u64::from_be_bytes)
            .ok_or_else(|| damaged("its sled files have lost their data"))
    }

    /// Makes everything stored so far durable, and then notes that it includes journal `number`.
    pub(crate) fn sync(&self, number: u64) -> io::Result<()> {
        // Recovery skips a journal that is noted, so the note must not reach the disk first.
        self.flush()?;
        self.db
            .insert(LAST_JOURNAL, &number.to_be_bytes())
            .map_err(from_sled)?;
        self.flush()
    }

    fn flush(&self) -> io::Result<()> {
        // On Linux this only hands the log to the device, and nowhere does it sync blobs.
        self.db.flush().map_err(from_sled)?;
        self.sync_blobs()?;
        self.log.sync_all()
    }

    /// Syncs the files in which sled has put large pages since the last time.
    fn sync_blobs(&self) -> io::Result<()> {
        let blobs = self.path.join("blobs");
        let first = self.unsynced_blob.load(Ordering::Relaxed);
        let names = file_names(&blobs)?;
        let ids = names.iter().filter_map(|name| name.parse::<u64>().ok());
        let mut last = None;
        for id in ids.filter(|id| *id >= first) {
            let blob = File::options().write(true).open(blobs.join(id.to_string()));
            if_found(blob.and_then(|blob| blob.sync_all()))?;
            last = last.max(Some(id));
        }
        // The last one is synced again next time, as sled's collector may still be writing it.
        last.map_or(Ok(()), |last| {
            self.unsynced_blob.store(last, Ordering::Relaxed);
            sync_directory(&blobs)
        })
    }
}

/// Waits for sled's own lock, which outlives a dropped database. Says whether it came free.
fn wait_for_release(path: &Path) -> io::Result<bool> {
    let Some(file) = if_found(File::open(path.join("db")))? else {
        return Ok(true);
    };
    let released = wait_for_lock(&file, RELEASE_TIMEOUT, &|| false)?;
    file.unlock()?;
    Ok(released)
}
