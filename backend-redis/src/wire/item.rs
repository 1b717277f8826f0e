//! As much of MessagePack as a script's arguments need.

use std::collections::BTreeMap;

pub(super) const FALSE: u8 = 0xC2;
pub(super) const STR8: u8 = 0xD9;
const UINT16: u8 = 0xCD;
const INT64: u8 = 0xD3;
const STR32: u8 = 0xDB;
const MAP32: u8 = 0xDF;

#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    /// Counts and instants are below 2^53, so Lua holds them exactly.
    Number(i64),
    Flag(bool),
    /// Any bytes: Redis's decoder has no other type for them.
    Text(&'a [u8]),
    Hash(&'a BTreeMap<String, Vec<u8>>),
}

pub(super) fn count(number: u64) -> Item<'static> {
    Item::Number(number.cast_signed())
}

pub(super) fn text(text: &str) -> Item<'_> {
    Item::Text(text.as_bytes())
}

impl Item<'_> {
    #[inline]
    pub(super) fn write(self, bytes: &mut Vec<u8>) {
        match self {
            Self::Number(small @ 0..128) => bytes.push(small as u8),
            Self::Number(number) => marked(bytes, INT64, &number.to_be_bytes()),
            Self::Flag(flag) => bytes.push(FALSE + u8::from(flag)),
            Self::Text(text) => write_text(bytes, text),
            Self::Hash(fields) => {
                marked(bytes, MAP32, &(fields.len() as u32).to_be_bytes());
                for (field, value) in fields {
                    write_text(bytes, field.as_bytes());
                    write_text(bytes, value);
                }
            }
        }
    }
}

/// Always three bytes. A round is so small that 16 bits hold any position or count in it.
pub(super) fn write_short(bytes: &mut Vec<u8>, number: usize) {
    marked(bytes, UINT16, &(number as u16).to_be_bytes());
}

fn write_text(bytes: &mut Vec<u8>, text: &[u8]) {
    marked(bytes, STR32, &(text.len() as u32).to_be_bytes());
    bytes.extend_from_slice(text);
}

#[inline]
fn marked(bytes: &mut Vec<u8>, mark: u8, body: &[u8]) {
    bytes.push(mark);
    bytes.extend_from_slice(body);
}
