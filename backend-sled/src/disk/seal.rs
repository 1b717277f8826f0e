//! Checksums of sled's files, kept while the store is closed.
//!
//! sled cannot be opened read-only, and wipes whatever follows damage in its log. The seal finds
//! the damage first, while the files can still be left as they are.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::tables::SLED;
use super::{file_names, if_found, sync_directory};
use crate::error::damaged;

const SEAL: &str = "seal";
const LAST_LINE: &str = "end\n";

pub(super) fn write(root: &Path) -> io::Result<()> {
    fs::write(root.join(SEAL), describe(root)?)
}

pub(super) fn check(root: &Path) -> io::Result<()> {
    let sealed = if_found(fs::read(root.join(SEAL)))?.unwrap_or_default();
    // A crash leaves no seal, or part of one.
    if !sealed.ends_with(LAST_LINE.as_bytes()) {
        return Ok(());
    }
    if if_found(describe(root))?.is_none_or(|found| found.as_bytes() != sealed) {
        return Err(damaged(format_args!(
            "the files in {SLED}/ have changed since it was closed"
        )));
    }
    Ok(())
}

/// Must be durable before sled writes, or a power cut would leave a seal that no longer fits.
pub(super) fn remove(root: &Path) -> io::Result<()> {
    match if_found(fs::remove_file(root.join(SEAL)))? {
        Some(()) => sync_directory(root),
        None => Ok(()),
    }
}

/// A line for each file. Blobs are left out, since sled may delete dead ones after it is closed.
fn describe(root: &Path) -> io::Result<String> {
    let sled = root.join(SLED);
    let mut lines = String::new();
    for name in file_names(&sled)? {
        if name == "conf" || name == "db" || name.starts_with("snap.") {
            lines += &format!("{name} {:08x}\n", checksum(&sled.join(&name))?);
        }
    }
    Ok(lines + LAST_LINE)
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.finalize());
        }
        hasher.update(chunk);
        let read = chunk.len();
        file.consume(read);
    }
}
