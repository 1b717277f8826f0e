//! Meters as bytes, the same in every store, so that any record can move between them.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0 | `0xFC`, which no UTF-8 text contains |
//! | 1 | the format's version in the high four bits, and the [`Kind`] in the low four |
//! | 2 to 7 | the generation |
//! | 8 to 15 | the meter's end, which is also its key's deadline |
//! | 16 on | the kind's own numbers, eight bytes each |
//!
//! Numbers are unsigned and little-endian. The end is repeated in the value because Redis cannot
//! always report a deadline to the millisecond.

use crate::bounds::MAX_COUNT;
use crate::driver::Fault;
use crate::{Meter, UnixMillis};

const MAGIC: u8 = 0xFC;
const VERSION: u8 = 1;

/// The most words in any meter: a quota's.
const MAX_WORDS: usize = 7;

/// Any stored instant is below this, which leaves arithmetic on it exact in Lua.
pub(super) const INSTANT_LIMIT: u64 = 1 << 48;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Window = 1,
    Sliding = 2,
    Gcra = 3,
    Quota = 4,
    OperationId = 5,
    Marker = 6,
}

impl Meter {
    /// The length of the value that holds such a meter.
    #[inline(always)]
    pub const fn stored_len(&self) -> usize {
        let numbers = match self {
            Self::Calendar { .. } | Self::FirstHit { .. } => 1,
            Self::Sliding { .. } => 2,
            Self::Gcra { .. } => 3,
            Self::Quota => 5,
        };
        (2 + numbers) * 8
    }
}

pub(crate) const fn header(kind: Kind) -> [u8; 2] {
    [MAGIC, VERSION << 4 | kind as u8]
}

/// What follows the header of a record of `kind`. Any other value is the fault `if_other`.
#[inline(always)]
pub(crate) fn strip_header(value: &[u8], kind: Kind, if_other: Fault) -> Result<&[u8], Fault> {
    match value.split_first_chunk() {
        Some((found, body)) if *found == header(kind) => Ok(body),
        Some(([MAGIC, tag], _)) if tag >> 4 != VERSION => Err(Fault::Unreadable),
        _ => Err(if_other),
    }
}

/// A meter with `N` numbers of its own.
#[derive(Clone, Copy)]
pub(super) struct Stored<const N: usize> {
    pub(super) generation: u64,
    pub(super) end: UnixMillis,
    pub(super) numbers: [u64; N],
}

impl<const N: usize> Stored<N> {
    /// Reads the meter in `value`, if there is one and it has not ended.
    #[inline(always)]
    pub(super) fn read(
        kind: Kind,
        value: Option<&[u8]>,
        now: UnixMillis,
    ) -> Result<Option<Self>, Fault> {
        let Some(value) = value else {
            return Ok(None);
        };
        strip_header(value, kind, Fault::NotThisMeter)?;
        if value.len() != (2 + N) * 8 {
            return Err(Fault::Unreadable);
        }
        let word = |index: usize| u64::from_le_bytes(value.as_chunks().0[index]);
        // A plain loop, since `array::from_fn` is not always inlined.
        let mut numbers = [0; N];
        for (index, number) in numbers.iter_mut().enumerate() {
            *number = word(2 + index);
        }
        if word(1) >= INSTANT_LIMIT || numbers.iter().fold(0, |all, bits| all | bits) > MAX_COUNT {
            return Err(Fault::Unreadable);
        }
        let end = word(1).cast_signed();
        Ok((now < end).then_some(Self {
            generation: word(0) >> 16,
            end,
            numbers,
        }))
    }

    #[inline(always)]
    pub(super) fn write(self, kind: Kind) -> MeterWrite {
        let mut words = [[0; 8]; MAX_WORDS];
        words[0] =
            (self.generation << 16 | u64::from(u16::from_le_bytes(header(kind)))).to_le_bytes();
        words[1] = self.end.to_le_bytes();
        for (word, number) in words[2..].iter_mut().zip(self.numbers) {
            *word = number.to_le_bytes();
        }
        MeterWrite { words, len: 2 + N }
    }
}

/// A meter to store as a plain value.
#[derive(Clone, Copy, Debug)]
pub struct MeterWrite {
    words: [[u8; 8]; MAX_WORDS],
    len: usize,
}

impl MeterWrite {
    /// The value, which has the meter's [`stored_len`](Meter::stored_len).
    #[inline(always)]
    pub fn value(&self) -> &[u8] {
        self.words[..self.len].as_flattened()
    }

    /// The key's deadline.
    #[inline(always)]
    pub fn expires_at(&self) -> UnixMillis {
        i64::from_le_bytes(self.words[1])
    }
}
