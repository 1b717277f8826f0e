//! Counters are values that hold canonical decimal text, as in Redis.

use crate::bounds::MAX_COUNT;

/// Reads `0`, or an optional `-` and digits with no leading zero, within ±[`MAX_COUNT`].
pub(crate) fn parse(bytes: &[u8]) -> Option<i64> {
    if !matches!(bytes, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]) {
        return None;
    }
    in_range(str::from_utf8(bytes).ok()?.parse().ok()?)
}

pub(crate) fn in_range(value: i64) -> Option<i64> {
    (value.unsigned_abs() <= MAX_COUNT).then_some(value)
}

pub(crate) fn format(value: i64) -> crate::driver::Bytes {
    itoa::Buffer::new().format(value).as_bytes().into()
}
