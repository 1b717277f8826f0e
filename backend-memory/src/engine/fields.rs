//! The fields of a hash, and their weight.

use std::collections::{BTreeMap, HashMap};

use counterstore_core::driver::{Bytes, KeyHasher};
use smallvec::SmallVec;

/// The bytes that a typical allocator spends on a block of `len`.
pub(super) fn allocated(len: usize) -> u64 {
    (len as u64 + 8).next_multiple_of(16).max(32)
}

/// The longest field value that needs no allocation: any counter that is not negative.
const INLINE_FIELD: usize = 16;

/// The fields of a hash, with a running weight so that a write costs the same at any size.
pub(crate) struct Fields {
    map: HashMap<Box<str>, SmallVec<[u8; INLINE_FIELD]>, KeyHasher>,
    weight: u64,
}

impl Fields {
    /// This struct and the smallest table.
    const EMPTY_WEIGHT: u64 = 192;

    /// A table's slot is 41 bytes, and about half of them are in use.
    const SLOT_WEIGHT: u64 = 80;

    pub(super) fn new(fields: &BTreeMap<&str, Bytes>) -> Self {
        let mut hash = Self {
            map: HashMap::with_capacity_and_hasher(fields.len(), KeyHasher::default()),
            weight: Self::EMPTY_WEIGHT,
        };
        hash.set_all(fields);
        hash
    }

    pub(super) fn len(&self) -> usize {
        self.map.len()
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    fn weigh(name: &str, value: &[u8]) -> u64 {
        let spilled = (value.len() > INLINE_FIELD).then(|| allocated(value.len()));
        Self::SLOT_WEIGHT + allocated(name.len()) + spilled.unwrap_or(0)
    }

    /// Its weight after [`set_all`](Self::set_all).
    pub(super) fn weight_with(&self, fields: &BTreeMap<&str, Bytes>) -> u64 {
        let mut weight = self.weight;
        for (name, value) in fields {
            weight += Self::weigh(name, value);
            weight -= self.get(name).map_or(0, |old| Self::weigh(name, old));
        }
        weight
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

    pub(super) fn set_all(&mut self, fields: &BTreeMap<&str, Bytes>) {
        self.weight = self.weight_with(fields);
        for (&name, value) in fields {
            let value = SmallVec::from_slice(value);
            if let Some(old) = self.map.get_mut(name) {
                *old = value;
            } else {
                self.map.insert(name.into(), value);
            }
        }
    }
}
