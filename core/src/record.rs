//! What a key holds, in the form that every store shares.

use std::collections::BTreeMap;

use crate::{UnixMillis, counter};

/// Everything stored under one key. What one store returns, any other can restore.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// The contents.
    pub value: Value,
    /// The first instant at which the key is gone, or `None` if it never expires.
    pub expires_at: Option<UnixMillis>,
}

/// The contents of a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A plain value. Counters are decimal text; meters are versioned binary records.
    Bytes(Vec<u8>),
    /// A hash, which has at least one field.
    Hash(BTreeMap<String, Vec<u8>>),
}

impl Value {
    /// The number, if this is a counter.
    pub fn as_counter(&self) -> Option<i64> {
        match self {
            Self::Bytes(bytes) => counter::parse(bytes),
            Self::Hash(_) => None,
        }
    }
}
