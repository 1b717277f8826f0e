//! What passes between the client and the scripts: one packed argument and one packed reply.
//!
//! Numbers that Lua computes with travel as little-endian doubles, which it reads fastest and
//! which hold every count and instant exactly. A string is a 32-bit length and its bytes.

pub(crate) mod charges;
pub(crate) mod lists;
pub(crate) mod replies;

use std::collections::HashMap;

use counterstore_core::Meter;
use smallvec::SmallVec;

use crate::script::Needs;

/// A key as Redis knows it, with the store's prefix.
pub(crate) type Key = SmallVec<[u8; 80]>;

fn prefixed(prefix: &str, key: &str) -> Key {
    let mut full = Key::from_slice(prefix.as_bytes());
    full.extend_from_slice(key.as_bytes());
    full
}

/// One call of a script, being put together.
#[derive(Default)]
pub(crate) struct ScriptCall<'a> {
    pub(crate) needs: Needs,
    pub(crate) keys: Vec<&'a [u8]>,
    pub(crate) input: Vec<u8>,
    positions: HashMap<&'a [u8], usize, foldhash::fast::RandomState>,
}

impl<'a> ScriptCall<'a> {
    /// A call with room for this many keys.
    pub(crate) fn with_capacity(keys: usize) -> Self {
        let mut call = Self::default();
        call.keys.reserve(keys);
        // The first key is not hashed.
        call.positions.reserve(keys.saturating_sub(1));
        call
    }

    /// The key's position in `keys`, where it is added if it is new.
    fn declare(&mut self, key: &'a [u8]) -> usize {
        // A lone call and a hot key need no hashing.
        match self.keys.first() {
            None => self.keys.push(key),
            Some(first) if *first != key => {
                return *self.positions.entry(key).or_insert_with(|| {
                    self.keys.push(key);
                    self.keys.len() - 1
                });
            }
            Some(_) => {}
        }
        0
    }
}

/// Appends the fields that Lua's `struct.unpack` reads.
trait Pack {
    fn byte(&mut self, byte: impl Into<u8>) -> &mut Self;
    fn signed(&mut self, number: i64) -> &mut Self;
    fn string(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;

    fn count(&mut self, number: u64) -> &mut Self {
        self.signed(number.cast_signed())
    }

    /// The algorithm's number in `lua/meter.lua`, and its three settings.
    fn meter(&mut self, meter: Meter) -> &mut Self {
        let (algorithm, a, b, c): (u8, _, _, _) = match meter {
            Meter::Calendar { limit, start, end } => {
                (1, limit, end.abs_diff(start), end.cast_unsigned())
            }
            Meter::FirstHit { limit, period_ms } => (1, limit, period_ms, 0),
            Meter::Sliding { limit, period_ms } => (2, limit, period_ms, 0),
            Meter::Gcra {
                amount,
                period_ms,
                burst,
            } => (3, burst, period_ms, amount),
            Meter::Quota => (4, 0, 0, 0),
        };
        self.byte(algorithm).count(a).count(b).count(c)
    }
}

impl Pack for Vec<u8> {
    fn byte(&mut self, byte: impl Into<u8>) -> &mut Self {
        self.push(byte.into());
        self
    }

    fn signed(&mut self, number: i64) -> &mut Self {
        self.extend((number as f64).to_le_bytes());
        self
    }

    fn string(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.extend((bytes.len() as u32).to_le_bytes());
        self.extend_from_slice(bytes);
        self
    }
}

fn needs_of(meter: Meter) -> Needs {
    match meter {
        Meter::Calendar { .. } | Meter::FirstHit { .. } | Meter::Quota => Needs::METERS,
        Meter::Sliding { .. } => Needs::METERS | Needs::SLIDING,
        Meter::Gcra { .. } => Needs::METERS | Needs::GCRA,
    }
}
