//! What memory knows about one key.

use std::collections::HashMap;

use counterstore_core::driver::{Body, Bytes, Head};

use crate::batch::{Write, field_weight, head_weight};

/// Whatever an entry knows is current. Whatever it does not know is current in sled. So a write
/// always replaces what is here, and a load only fills gaps.
#[derive(Default)]
pub(crate) struct Entry {
    /// `None` until it is loaded; then `Some(None)` for an absent key.
    head: Option<Option<Head>>,
    fields: Option<Box<Fields>>,
    /// Where this key's pending write is, if it has one.
    pub(super) pending_at: usize,
    /// Whether a call used it since eviction last came by.
    pub(super) used: bool,
}

#[derive(Default)]
struct Fields {
    /// `None` marks a field that is known to be absent.
    known: HashMap<String, Option<Bytes>>,
    /// Whether every field that is not in `known` is absent too.
    complete: bool,
    weight: usize,
}

impl Fields {
    fn set(&mut self, name: String, value: Option<Bytes>) {
        let weigh = |value: &Option<Bytes>| field_weight(&name, value.as_deref().unwrap_or(&[]));
        self.weight += weigh(&value);
        self.weight -= self.known.get(&name).map_or(0, weigh);
        self.known.insert(name, value);
    }

    fn fill(&mut self, name: String, value: Option<Bytes>) {
        if !self.complete && !self.known.contains_key(&name) {
            self.set(name, value);
        }
    }
}

impl Entry {
    /// The head or its absence, if that is known.
    pub(crate) fn head(&self) -> Option<Option<&Head>> {
        self.head.as_ref().map(Option::as_ref)
    }

    /// The field or its absence, if that is known.
    pub(crate) fn field(&self, name: &str) -> Option<Option<&Bytes>> {
        let fields = self.fields.as_ref()?;
        let known = fields.known.get(name).map(Option::as_ref);
        known.or(fields.complete.then_some(None))
    }

    /// Every field, if all are known.
    pub(crate) fn fields(&self) -> Option<impl Iterator<Item = (&String, &Bytes)>> {
        let fields = self.fields.as_ref().filter(|fields| fields.complete)?;
        Some(
            fields
                .known
                .iter()
                .filter_map(|(name, value)| Some((name, value.as_ref()?))),
        )
    }

    /// Whether the key may be a hash: it is one, or its head is not loaded.
    pub(crate) fn may_have_fields(&self) -> bool {
        self.head().is_none_or(is_hash)
    }

    pub(crate) fn fill_head(&mut self, head: Option<Head>) {
        if self.head.is_none() {
            self.fields = is_hash(head.as_ref()).then(Box::default);
            self.head = Some(head);
        }
    }

    pub(crate) fn fill_field(&mut self, name: String, value: Option<Bytes>) {
        if let Some(fields) = &mut self.fields {
            fields.fill(name, value);
        }
    }

    pub(crate) fn fill_all_fields(&mut self, stored: Vec<(String, Bytes)>) {
        if let Some(fields) = &mut self.fields {
            for (name, value) in stored {
                fields.fill(name, Some(value));
            }
            fields.complete = true;
        }
    }

    pub(super) fn apply(&mut self, write: &Write) {
        self.head = Some(write.head.clone());
        if write.clear_fields {
            self.fields = None;
        }
        if is_hash(write.head.as_ref()) {
            let of_new_hash = || {
                Box::new(Fields {
                    complete: true,
                    ..Fields::default()
                })
            };
            let fields = self.fields.get_or_insert_with(of_new_hash);
            for (name, value) in &write.fields {
                fields.set(name.clone(), Some(Bytes::from_slice(value)));
            }
        }
    }

    /// About how many bytes its value and fields take.
    pub(crate) fn weight(&self) -> usize {
        let fields = self.fields.as_ref().map_or(0, |fields| fields.weight);
        self.head.as_ref().map_or(0, head_weight) + fields
    }
}

fn is_hash(head: Option<&Head>) -> bool {
    head.is_some_and(|head| matches!(head.body, Body::Hash { .. }))
}
