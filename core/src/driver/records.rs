//! What an embedded driver loads and what it commits.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::{Result, UnixMillis};

/// A stored value. Counters and meters fit without an allocation.
pub type Bytes = SmallVec<[u8; 56]>;

/// The writes of one list, at most one per key.
pub type Changes<'a> = SmallVec<[Change<'a>; 4]>;

/// A key's record without its hash fields, so that a hash write costs the same at any size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// The value, or the fact that this is a hash.
    pub body: Body,
    /// The first instant at which the key is gone, or `None` if it never expires.
    pub expires_at: Option<UnixMillis>,
}

impl Head {
    /// Whether the key still exists at `now`.
    #[inline]
    pub fn is_live(&self, now: UnixMillis) -> bool {
        self.expires_at.is_none_or(|deadline| now < deadline)
    }
}

/// What a [`Head`] holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Body {
    /// A plain value, a counter or a meter.
    Value(Bytes),
    /// A hash, whose fields are stored apart.
    Hash {
        /// How many fields it has.
        len: usize,
    },
}

impl Clone for Body {
    #[inline]
    fn clone(&self) -> Self {
        match *self {
            // A derived clone would copy the value byte by byte.
            Self::Value(ref value) => Self::Value(Bytes::from_slice(value)),
            Self::Hash { len } => Self::Hash { len },
        }
    }
}

/// A driver's data, held still while one list is evaluated.
pub trait Records {
    /// The head stored at `key`, expired or not.
    fn head(&mut self, key: &str) -> Result<Option<Head>>;

    /// One field of the hash at `key`. Called only after `head` returned a live hash.
    fn field(&mut self, key: &str, field: &str) -> Result<Option<Bytes>>;

    /// All fields of the hash at `key`. Called only after `head` returned a live hash.
    fn fields(&mut self, key: &str) -> Result<BTreeMap<String, Vec<u8>>>;
}

/// What to write for one key, in the order of these fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    /// The key.
    pub key: &'a str,
    /// Remove the hash fields stored under the key: their hash expired, or is deleted or replaced.
    pub clear_fields: bool,
    /// The head to store, or `None` to remove the key.
    pub head: Option<Head>,
    /// The hash fields to set.
    pub fields: BTreeMap<&'a str, Bytes>,
}
