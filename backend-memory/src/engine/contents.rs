//! Values and hashes as they are kept, and their sizes.

use std::collections::{BTreeMap, HashMap};

use counterstore_core::UnixMillis;
use counterstore_core::driver::{Body, Bytes, Change, Head};
use smallvec::SmallVec;

use super::{Hasher, NEVER};

/// The bytes that a typical allocator spends on a block of `len`.
pub(crate) fn allocated(len: usize) -> u64 {
    (len as u64 + 8).next_multiple_of(16).max(32)
}

/// How large a record's contents are.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    /// The value's length.
    Value(usize),
    /// The weight of the hash with all its fields.
    Hash(u64),
}

impl Size {
    /// What [`Contents`] of this size hold on the heap.
    pub(crate) fn on_heap(self) -> u64 {
        match self {
            Self::Value(len) if len <= Bytes::new().inline_size() => 0,
            Self::Value(len) => allocated(len),
            Self::Hash(weight) => weight,
        }
    }
}

/// A value or a hash, owned.
pub(crate) enum Contents {
    Value(Bytes),
    Hash(Box<Fields>),
}

impl Default for Contents {
    fn default() -> Self {
        Self::Value(Bytes::new())
    }
}

impl Contents {
    /// Applies `change`, whose head has this `body`.
    pub(crate) fn update(&mut self, body: &Body, change: &Change<'_>) {
        match (body, &mut *self) {
            (Body::Value(value), _) => *self = Self::Value(Bytes::from_slice(value)),
            (Body::Hash { .. }, Self::Hash(hash)) if !change.clear_fields => {
                hash.set_all(&change.fields)
            }
            (Body::Hash { len }, _) => {
                let mut hash = Box::new(Fields::with_capacity(*len));
                hash.set_all(&change.fields);
                *self = Self::Hash(hash);
            }
        }
    }

    pub(crate) fn view(&self) -> View<'_> {
        match self {
            Self::Value(value) => View::Value(value),
            Self::Hash(fields) => View::Hash(fields),
        }
    }
}

/// A value or a hash, borrowed.
#[derive(Clone, Copy)]
pub(crate) enum View<'a> {
    Value(&'a [u8]),
    Hash(&'a Fields),
}

impl<'a> View<'a> {
    #[inline]
    pub(crate) fn size(self) -> Size {
        match self {
            Self::Value(value) => Size::Value(value.len()),
            Self::Hash(fields) => Size::Hash(fields.weight),
        }
    }

    pub(super) fn fields(self) -> Option<&'a Fields> {
        match self {
            Self::Value(_) => None,
            Self::Hash(fields) => Some(fields),
        }
    }
}

/// A record, borrowed from its table.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub(crate) deadline: UnixMillis,
    pub(crate) view: View<'a>,
}

impl Stored<'_> {
    #[inline]
    pub(super) fn head(self) -> Head {
        let body = match self.view {
            View::Value(value) => Body::Value(Bytes::from_slice(value)),
            View::Hash(fields) => Body::Hash {
                len: fields.map.len(),
            },
        };
        let expires_at = (self.deadline != NEVER).then_some(self.deadline);
        Head { body, expires_at }
    }
}

/// The longest field value that needs no allocation: any counter that is not negative.
const INLINE_FIELD: usize = 16;

/// The fields of a hash, with a running weight so that a write costs the same at any size.
pub(crate) struct Fields {
    map: HashMap<Box<str>, SmallVec<[u8; INLINE_FIELD]>, Hasher>,
    weight: u64,
}

impl Fields {
    /// This struct and the smallest table.
    const EMPTY_WEIGHT: u64 = 192;

    /// A table's slot is 41 bytes, and about half of them are in use.
    const SLOT_WEIGHT: u64 = 80;

    fn with_capacity(len: usize) -> Self {
        Self {
            map: HashMap::with_capacity_and_hasher(len, Hasher::default()),
            weight: Self::EMPTY_WEIGHT,
        }
    }

    fn weigh(name: &str, value: &[u8]) -> u64 {
        let spilled = (value.len() > INLINE_FIELD).then(|| allocated(value.len()));
        Self::SLOT_WEIGHT + allocated(name.len()) + spilled.unwrap_or(0)
    }

    /// The size of the hash that `change` makes of `old`.
    pub(super) fn size_after(old: Option<&Self>, change: &Change<'_>) -> Size {
        let kept = old.filter(|_| !change.clear_fields);
        let mut weight = kept.map_or(Self::EMPTY_WEIGHT, |fields| fields.weight);
        for (name, value) in &change.fields {
            let replaced = kept.and_then(|fields| fields.get(name));
            weight += Self::weigh(name, value);
            weight -= replaced.map_or(0, |value| Self::weigh(name, value));
        }
        Size::Hash(weight)
    }

    pub(super) fn get(&self, name: &str) -> Option<&[u8]> {
        self.map.get(name).map(|value| &value[..])
    }

    pub(super) fn to_map(&self) -> BTreeMap<String, Vec<u8>> {
        let fields = self.map.iter();
        fields
            .map(|(name, value)| (name.to_string(), value.to_vec()))
            .collect()
    }

    fn set_all(&mut self, fields: &BTreeMap<&str, Bytes>) {
        for (&name, value) in fields {
            self.weight += Self::weigh(name, value);
            let value = SmallVec::from_slice(value);
            if let Some(old) = self.map.get_mut(name) {
                self.weight -= Self::weigh(name, old);
                *old = value;
            } else {
                self.map.insert(name.into(), value);
            }
        }
    }
}
