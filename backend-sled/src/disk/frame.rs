//! The journal's bytes: a frame for each commit, then zeros.
//!
//! A frame is the payload's length (8 bytes), its CRC (4), a CRC of those two and the frame's
//! offset in the file (4), and the payload, which is a run of writes.

use crate::batch::Write;
use crate::codec::{Decoder, put_write};

const HEADER_BYTES: usize = 16;

pub(super) fn encode(offset: u64, writes: &[Write]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(HEADER_BYTES + 128 * writes.len());
    frame.resize(HEADER_BYTES, 0);
    writes.iter().for_each(|write| put_write(&mut frame, write));
    let (header, payload) = frame.split_at_mut(HEADER_BYTES);
    header[..8].copy_from_slice(&(payload.len() as u64).to_be_bytes());
    header[8..12].copy_from_slice(&crc32fast::hash(payload).to_be_bytes());
    let crc = header_crc(offset, &header[..12]);
    header[12..].copy_from_slice(&crc);
    frame
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Contents {
    pub(super) writes: Vec<Write>,
    /// Whether part of a frame follows the last whole one.
    pub(super) torn: bool,
}

/// Reads a whole journal, or returns `None` if it is damaged.
///
/// A frame is begun only when the one before it is on disk. So a crash can tear only the last,
/// and a bad frame that another follows is damage.
pub(super) fn decode(file: &[u8]) -> Option<Contents> {
    let mut writes = Vec::new();
    let mut offset = 0;
    while let Some((len, crc)) = header_at(file, offset) {
        let start = offset + HEADER_BYTES;
        let end = start.saturating_add(len);
        let Some(payload) = file
            .get(start..end)
            .filter(|bytes| crc32fast::hash(bytes) == crc)
        else {
            let is_last = is_blank(file.get(end..).unwrap_or_default());
            return is_last.then_some(Contents { writes, torn: true });
        };
        let mut payload = Decoder(payload);
        while !payload.0.is_empty() {
            writes.push(payload.write()?);
        }
        offset = end;
    }
    let torn = !is_blank(&file[offset..]);
    let is_followed = torn && (offset..file.len()).any(|later| header_at(file, later).is_some());
    (!is_followed).then_some(Contents { writes, torn })
}

/// The payload's length and CRC, if a frame starts at `offset`.
fn header_at(file: &[u8], offset: usize) -> Option<(usize, u32)> {
    let header = file.get(offset..)?.get(..HEADER_BYTES)?;
    let mut fields = Decoder(header);
    let len = u64::from_be_bytes(fields.array()?);
    let crc = u32::from_be_bytes(fields.array()?);
    let is_valid = len > 0 && fields.0 == header_crc(offset as u64, &header[..12]);
    is_valid.then_some((len.try_into().ok()?, crc))
}

/// Including the offset keeps a copy of a frame, inside some caller's value, from passing as one.
fn header_crc(offset: u64, fields: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&offset.to_be_bytes());
    hasher.update(fields);
    hasher.finalize().to_be_bytes()
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

#[cfg(test)]
mod tests;
