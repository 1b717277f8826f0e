//! Meters as bytes, the same in every store, so that any record can move between them.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0 | `0xFC`, which no UTF-8 text contains |
//! | 1 | the format's version in the high four bits, and the [`Kind`] in the low four |
//! | 2 to 7 | the generation |
//! | 8 to 15 | the meter's end, which is also its key's deadline |
//! | 16 on | the kind's own numbers, eight bytes each, and then the entries of a log |
//!
//! Numbers are unsigned and little-endian. The end is repeated in the value because Redis cannot
//! always report a deadline to the millisecond.

use smallvec::SmallVec;

use crate::UnixMillis;
use crate::bounds::{MAX_COUNT, NEVER};
use crate::fault::Fault;

const MAGIC: u8 = 0xFC;
const VERSION: u8 = 1;

/// The longest meter that has no log: a lock-out.
const INLINE_BYTES: usize = 64;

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
    Rolling = 7,
    Lockout = 8,
    InFlight = 9,
}

impl Kind {
    pub(super) const ALL: [Self; 9] = [
        Self::Window,
        Self::Sliding,
        Self::Gcra,
        Self::Quota,
        Self::OperationId,
        Self::Marker,
        Self::Rolling,
        Self::Lockout,
        Self::InFlight,
    ];
}

pub(crate) const fn header(kind: Kind) -> [u8; 2] {
    [MAGIC, VERSION << 4 | kind as u8]
}

/// What follows the header of a record of `kind`. Any other value is the fault `if_other`.
#[inline]
pub(crate) fn strip_header(value: &[u8], kind: Kind, if_other: Fault) -> Result<&[u8], Fault> {
    match value.split_first_chunk() {
        Some((found, body)) if *found == header(kind) => Ok(body),
        Some(([MAGIC, tag], _)) if tag >> 4 != VERSION => Err(Fault::Unreadable),
        _ => Err(if_other),
    }
}

/// The deadline of a key that ends at `end`.
#[inline]
pub(crate) fn deadline(end: UnixMillis) -> Option<UnixMillis> {
    (end != NEVER).then_some(end)
}

/// The end that a meter's value holds, which is its key's deadline unless that is
/// [`NEVER`](crate::bounds::NEVER). A store can so save keeping both. Of another value it is noise.
#[inline]
pub fn meter_end(value: &[u8]) -> Option<UnixMillis> {
    Some(UnixMillis::from_le_bytes(*value.as_chunks().0.get(1)?))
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
    #[inline]
    pub(super) fn read(
        kind: Kind,
        value: Option<&[u8]>,
        now: UnixMillis,
    ) -> Result<Option<Self>, Fault> {
        let Some(value) = value else {
            return Ok(None);
        };
        match Self::split(kind, value)? {
            (stored, []) => Ok((now < stored.end).then_some(stored)),
            _ => Err(Fault::Unreadable),
        }
    }

    /// The meter at the start of `value`, and the bytes after it.
    #[inline]
    pub(super) fn split(kind: Kind, value: &[u8]) -> Result<(Self, &[u8]), Fault> {
        strip_header(value, kind, Fault::NotThisMeter)?;
        let (head, tail) = value
            .split_at_checked((2 + N) * 8)
            .ok_or(Fault::Unreadable)?;
        let word = |index: usize| u64::from_le_bytes(head.as_chunks().0[index]);
        let numbers: [u64; N] = std::array::from_fn(|index| word(2 + index));
        if word(1) >= INSTANT_LIMIT || numbers.iter().any(|number| *number > MAX_COUNT) {
            return Err(Fault::Unreadable);
        }
        let stored = Self {
            generation: word(0) >> 16,
            end: word(1).cast_signed(),
            numbers,
        };
        Ok((stored, tail))
    }

    #[inline]
    pub(super) fn write(self, kind: Kind) -> MeterWrite {
        let mut bytes = [0; INLINE_BYTES];
        let words = bytes.as_chunks_mut().0;
        words[0] =
            (self.generation << 16 | u64::from(u16::from_le_bytes(header(kind)))).to_le_bytes();
        words[1] = self.end.to_le_bytes();
        for (word, number) in words[2..].iter_mut().zip(self.numbers) {
            *word = number.to_le_bytes();
        }
        MeterWrite {
            value: SmallVec::from_buf_and_len(bytes, (2 + N) * 8),
            end: self.end,
        }
    }
}

/// A meter to store as a plain value. Only rolling and in-flight meters need an allocation.
#[derive(Clone, Debug)]
pub struct MeterWrite {
    value: SmallVec<[u8; INLINE_BYTES]>,
    end: UnixMillis,
}

impl MeterWrite {
    /// The value, which may be longer or shorter than the one that it replaces.
    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.value
    }

    /// The meter's end, which is [`NEVER`] if its key has no deadline.
    #[inline]
    pub fn end(&self) -> UnixMillis {
        self.end
    }

    pub(super) fn followed_by(mut self, runs: &[&[u8]]) -> Self {
        self.value
            .reserve_exact(runs.iter().map(|run| run.len()).sum());
        for run in runs {
            self.value.extend_from_slice(run);
        }
        self
    }
}
