//! The records in sled: one tree, split by the first byte of its keys.
//!
//! | Key | Value |
//! |---|---|
//! | `k`, key | when to sweep it, its head |
//! | `f`, length of key, key, field | the field's value |
//! | `x`, when to sweep, key | nothing |
//! | `j` | the number of the last journal that is wholly stored |

use std::io;

use counterstore_core::UnixMillis;
use counterstore_core::driver::Head;

use crate::codec::{Decoder, put_bytes, put_head, put_instant};
use crate::error::{damaged, from_sled};

pub(super) const LAST_JOURNAL: &[u8] = b"j";

/// A head, with the time of the key's one entry in the expiry index.
///
/// That time may be earlier than the deadline. A deadline that moves later, as a GCRA meter's does
/// with each charge, thus costs no write to the index until the sweep comes by.
pub(super) struct Stored {
    pub(super) sweep_at: Option<UnixMillis>,
    pub(super) head: Head,
}

pub(super) fn encode_stored(sweep_at: Option<UnixMillis>, head: &Head) -> Vec<u8> {
    let mut value = Vec::with_capacity(96);
    put_instant(&mut value, sweep_at);
    put_head(&mut value, Some(head));
    value
}

pub(super) fn decode_stored(
    key: &str,
    value: sled::Result<Option<sled::IVec>>,
) -> io::Result<Option<Stored>> {
    let decode = |value: &[u8]| {
        let mut value = Decoder(value);
        let (sweep_at, head) = (value.instant()?, value.head()??);
        value.0.is_empty().then_some(Stored { sweep_at, head })
    };
    let malformed = || damaged(format_args!("the record of key {key:?} is malformed"));
    value
        .map_err(from_sled)?
        .map(|value| decode(&value).ok_or_else(malformed))
        .transpose()
}

pub(super) fn text(bytes: &[u8]) -> io::Result<String> {
    String::from_utf8(bytes.into()).map_err(|_| damaged("it holds a key that is not text"))
}

pub(super) fn head_key(key: &str) -> Vec<u8> {
    [b"k", key.as_bytes()].concat()
}

pub(super) fn field_key(key: &str, name: &str) -> Vec<u8> {
    let mut bytes = vec![b'f'];
    put_bytes(&mut bytes, key.as_bytes());
    bytes.extend_from_slice(name.as_bytes());
    bytes
}

pub(super) fn index_key(at: UnixMillis, key: &str) -> Vec<u8> {
    [b"x", &at.to_be_bytes()[..], key.as_bytes()].concat()
}
