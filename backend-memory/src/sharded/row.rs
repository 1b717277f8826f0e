//! One record as bytes.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0 to 7 | the deadline |
//! | 8 and 9 | the key's length |
//! | 10 | the value's length, or [`APART`] |
//! | 11 on | the key, then the value, then padding up to the width of the row's slab |

use counterstore_core::UnixMillis;

use crate::engine::{InPlace, Text};

const HEADER: usize = 11;

/// The longest value that is kept in its row. Every counter and meter is shorter.
pub(super) const MAX_INLINE: usize = 64;

/// Marks a row whose contents are a hash or a long value, which the table keeps elsewhere.
const APART: u8 = u8::MAX;

/// The bytes that a row needs, before padding.
#[inline]
pub(super) const fn len(key_len: usize, value_len: usize) -> usize {
    HEADER + key_len + value_len
}

/// Fills `row`. A value of `None` is kept apart.
#[inline]
pub(super) fn write(row: &mut [u8], deadline: UnixMillis, key: &[u8], value: Option<&[u8]>) {
    let (header, body) = row.split_at_mut(HEADER);
    header[..8].copy_from_slice(&deadline.to_ne_bytes());
    header[8..10].copy_from_slice(&(key.len() as u16).to_ne_bytes());
    header[10] = value.map_or(APART, |value| value.len() as u8);
    let value = value.unwrap_or_default();
    body[..key.len()].copy_from_slice(key);
    body[key.len()..][..value.len()].copy_from_slice(value);
}

#[inline(always)]
pub(super) fn deadline(row: &[u8]) -> UnixMillis {
    UnixMillis::from_ne_bytes(row.as_chunks().0[0])
}

#[inline(always)]
pub(super) fn key(row: &[u8]) -> &[u8] {
    let (header, body) = row.split_at(HEADER);
    &body[..key_len(header)]
}

/// The value, unless it is kept apart.
#[inline]
pub(super) fn value(row: &[u8]) -> Option<&[u8]> {
    let (header, body) = row.split_at(HEADER);
    (header[10] != APART).then(|| &body[key_len(header)..][..header[10].into()])
}

/// Whether `row` is that of `key`, with a value of `value_len` bytes in it.
#[inline(always)]
pub(super) fn holds(row: &[u8], key: impl Text, value_len: usize) -> bool {
    let (header, body) = row.split_at(HEADER);
    key_len(header) == key.len()
        && usize::from(header[10]) == value_len
        && key.is(&body[..key.len()])
}

/// `row` has no padding, and ends with a value of `value_len` bytes.
#[inline(always)]
pub(super) fn in_place(row: &mut [u8], value_len: usize) -> Option<InPlace<'_>> {
    let (start, value) = row.split_at_mut(row.len() - value_len);
    let deadline = start.first_chunk_mut()?;
    Some(InPlace { deadline, value })
}

#[inline(always)]
fn key_len(header: &[u8]) -> usize {
    u16::from_ne_bytes([header[8], header[9]]).into()
}
