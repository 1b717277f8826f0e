//! Counters are values that hold canonical decimal text, as in Redis.

use crate::bounds::MAX_COUNT;

/// Reads `0`, or an optional `-` and digits with no leading zero, within ±[`MAX_COUNT`].
pub(crate) fn parse(bytes: &[u8]) -> Option<i64> {
    let (sign, digits) = match bytes {
        [b'0'] | [b'1'..=b'9', ..] => (1, bytes),
        [b'-', b'1'..=b'9', ..] => (-1, &bytes[1..]),
        _ => return None,
    };
    let magnitude = digits.iter().try_fold(0, |number: i64, &digit| {
        in_range(number * 10 + i64::from(char::from(digit).to_digit(10)?))
    })?;
    Some(sign * magnitude)
}

pub(crate) fn in_range(value: i64) -> Option<i64> {
    (value.unsigned_abs() <= MAX_COUNT).then_some(value)
}

pub(crate) fn format(value: i64) -> crate::driver::Bytes {
    crate::driver::Bytes::from_slice(itoa::Buffer::new().format(value).as_bytes())
}
