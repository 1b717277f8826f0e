//! What tables hold: a row for each key's head, followed by a row for each field of its hash.
//!
//! A row has an *id* and a value. A head's id is its key with 2 added to each byte, which UTF-8 has
//! room for. A field's id goes on with a 1 and its name, likewise. So ids sort as their keys do,
//! with fields right after their head, and contain no 0.
//!
//! A head's value is a byte that says whether it *clears* the fields in older tables, and the
//! encoded head. A removed key keeps a row for as long as an older table may have it.

use std::io;

use counterstore_core::UnixMillis;
use counterstore_core::driver::Head;

use crate::codec::{Decoder, put_bytes, put_head};
use crate::error::damaged;

const SHIFT: u8 = 2;
const BEFORE_FIELD: u8 = 1;

/// About how many bytes of rows are compressed, and so read, together.
pub(super) const BLOCK_BYTES: usize = 4 << 10;

/// Blocks of encoded rows, in the order of their ids.
pub(super) type Blocks<'a> = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + 'a>;

pub(super) fn head_id(key: &str) -> Vec<u8> {
    shifted(key).collect()
}

pub(super) fn field_id(head_id: &[u8], name: &str) -> Vec<u8> {
    let start = head_id.iter().copied().chain([BEFORE_FIELD]);
    start.chain(shifted(name)).collect()
}

/// The least id that follows `key` and all its fields.
pub(super) fn id_after(key: &str) -> Vec<u8> {
    shifted(key).chain([SHIFT]).collect()
}

/// The part of `id` that names a field, if it is a field of the head with `head_id`.
pub(super) fn field_of<'a>(head_id: &[u8], id: &'a [u8]) -> Option<&'a [u8]> {
    match id.get(head_id.len()) {
        Some(&BEFORE_FIELD) if id.starts_with(head_id) => Some(&id[head_id.len() + 1..]),
        _ => None,
    }
}

/// The key or the field's name that this part of an id spells.
pub(super) fn text(part: &[u8]) -> io::Result<String> {
    let bytes = part.iter().map(|byte| byte.wrapping_sub(SHIFT)).collect();
    String::from_utf8(bytes).map_err(|_| damaged("it holds a key that is not text"))
}

pub(super) fn shifted(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().map(|byte| byte + SHIFT)
}

pub(super) fn put_head_value(out: &mut Vec<u8>, clears: bool, head: Option<&Head>) {
    out.push(clears.into());
    put_head(out, head);
}

/// The value of a key that is removed, with any fields.
pub(super) const REMOVED: &[u8] = &[1, 0];

pub(super) fn clears(head_value: &[u8]) -> bool {
    head_value.first() == Some(&1)
}

pub(super) fn decode_head(id: &[u8], head_value: &[u8]) -> io::Result<Option<Head>> {
    let mut bytes = Decoder(head_value.get(1..).unwrap_or_default());
    match bytes.head() {
        Some(head) if bytes.0.is_empty() => Ok(head),
        _ => Err(damaged(format_args!(
            "the record of key {:?} is malformed",
            text(id)?
        ))),
    }
}

/// When a head is gone, read from its last bytes. A removed one always was.
pub(super) fn deadline(head_value: &[u8]) -> UnixMillis {
    match head_value
        .last_chunk()
        .map(|bytes| i64::from_be_bytes(*bytes))
    {
        None => 0,
        Some(deadline) if deadline > 0 => deadline,
        Some(_) => UnixMillis::MAX,
    }
}

pub(super) fn put_row(block: &mut Vec<u8>, id: &[u8], value: &[u8]) {
    put_bytes(block, id);
    put_bytes(block, value);
}

/// Takes the first row's id and value from `block`, which must not be empty.
pub(super) fn take_row<'a>(block: &mut Decoder<'a>) -> io::Result<(&'a [u8], &'a [u8])> {
    let row = block.bytes().zip(block.bytes());
    row.ok_or_else(|| damaged("a table has a malformed row"))
}
