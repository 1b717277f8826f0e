//! One record as bytes.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0 to 7 | the deadline |
//! | 8 and 9 | the key's length |
//! | 10 | the value's length, or [`APART`] |
//! | 11 on | the key, then the value, then padding up to the width of the row's slab |

use counterstore_core::UnixMillis;

use crate::engine::InPlace;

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

#[inline(always)]
pub(super) fn has_key(row: &[u8], key: &[u8]) -> bool {
    let (header, body) = row.split_at(HEADER);
    if key_len(header) != key.len() {
        return false;
    }
    let stored = &body[..key.len()];
    // Two blocks that may overlap cover a usual key, in less time than it takes to call `memcmp`.
    match key.len() {
        16..=32 => same_ends::<16>(stored, key),
        33..=64 => same_ends::<32>(stored, key),
        _ => same(stored, key),
    }
}

#[inline(always)]
fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
    left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
}

#[cold]
fn same(left: &[u8], right: &[u8]) -> bool {
    left == right
}

/// Takes the key's length from the caller, so that the processor can fetch the value without
/// waiting for the header.
#[inline(always)]
pub(super) fn in_place(row: &mut [u8], key_len: usize) -> Option<InPlace<'_>> {
    let (header, body) = row.split_at_mut(HEADER);
    if header[10] == APART {
        return None;
    }
    Some(InPlace {
        value: &mut body[key_len..][..header[10].into()],
        deadline: header.first_chunk_mut()?,
    })
}

#[inline(always)]
fn key_len(header: &[u8]) -> usize {
    u16::from_ne_bytes([header[8], header[9]]).into()
}
