//! Writes on their way to the disk, merged so that each key is written once.

use std::collections::{BTreeMap, HashMap, hash_map};
use std::sync::Arc;

use counterstore_core::driver::{Body, Bytes, Change, Head};

/// A key, shared with the cache. Holding a clone *pins* it: the cache keeps its entry.
pub(crate) type Key = Arc<str>;

/// Roughly what a key costs in memory beside its text and its value.
pub(crate) const KEY_OVERHEAD: usize = 160;

/// The same for a hash field.
const FIELD_OVERHEAD: usize = 112;

/// The new state of one key. It never depends on the old state, so it is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Write {
    pub(crate) key: Key,
    pub(crate) clear_fields: bool,
    pub(crate) head: Option<Head>,
    pub(crate) fields: BTreeMap<String, Bytes>,
}

impl Write {
    pub(crate) fn new(key: Key, change: Change<'_>) -> Self {
        let mut fields = BTreeMap::new();
        fields.extend(
            change
                .fields
                .into_iter()
                .map(|(name, value)| (name.into(), value)),
        );
        Self {
            key,
            clear_fields: change.clear_fields,
            head: change.head,
            fields,
        }
    }

    /// Takes in a later write to the same key. Returns how much weight that added, at most.
    pub(crate) fn absorb(&mut self, later: Self) -> usize {
        let mut added = head_weight(&later.head).saturating_sub(head_weight(&self.head));
        self.head = later.head;
        if later.clear_fields {
            self.clear_fields = true;
            self.fields.clear();
        }
        for (name, value) in later.fields {
            let old = self
                .fields
                .get(&name)
                .map_or(0, |old| field_weight(&name, old));
            added += field_weight(&name, &value).saturating_sub(old);
            self.fields.insert(name, value);
        }
        added
    }

    /// About how many bytes of memory it takes.
    pub(crate) fn weight(&self) -> usize {
        let fields = self
            .fields
            .iter()
            .map(|(name, value)| field_weight(name, value));
        KEY_OVERHEAD + self.key.len() + head_weight(&self.head) + fields.sum::<usize>()
    }
}

pub(crate) fn head_weight(head: &Option<Head>) -> usize {
    match head.as_ref().map(|head| &head.body) {
        Some(Body::Value(value)) => value.len(),
        _ => 0,
    }
}

pub(crate) fn field_weight(name: &str, value: &[u8]) -> usize {
    FIELD_OVERHEAD + name.len() + value.len()
}

/// The sum of many commits.
#[derive(Default)]
pub(crate) struct Batch {
    writes: HashMap<Key, Write>,
    weight: usize,
}

impl Batch {
    pub(crate) fn add(&mut self, write: Write) {
        self.weight += match self.writes.entry(write.key.clone()) {
            hash_map::Entry::Occupied(earlier) => earlier.into_mut().absorb(write),
            hash_map::Entry::Vacant(place) => place.insert(write).weight(),
        };
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    /// The writes in the order of their keys, in which sled visits each page once.
    pub(crate) fn into_sorted(self) -> Vec<Write> {
        let mut writes: Vec<_> = self.writes.into_values().collect();
        writes.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        writes
    }
}
