//! A list's view of the store: the driver's records under the writes made so far.

use std::collections::BTreeMap;

use super::{Body, Bytes, Change, Changes, Head, Records};
use crate::{Result, UnixMillis};

pub(super) struct Draft<'a, 'r, R> {
    pub(super) now: UnixMillis,
    records: &'r mut R,
    changes: &'r mut Changes<'a>,
}

/// What [`Draft::load`] found. Writing needs one, so no write can miss an old hash's fields.
pub(super) struct Slot<'a> {
    pub(super) key: &'a str,
    /// The head, if the key is live.
    pub(super) head: Option<Head>,
    /// The driver has fields under this key, even if their hash has expired.
    stored_hash: bool,
    change: Option<usize>,
}

impl<'a, 'r, R: Records> Draft<'a, 'r, R> {
    pub(super) fn new(now: UnixMillis, records: &'r mut R, changes: &'r mut Changes<'a>) -> Self {
        Self {
            now,
            records,
            changes,
        }
    }

    #[inline]
    pub(super) fn load(&mut self, key: &'a str) -> Result<Slot<'a>> {
        let change = self.changes.iter().position(|change| change.key == key);
        let head = match change {
            Some(index) => self.changes[index].head.clone(),
            None => self.records.head(key)?,
        };
        let stored_hash = matches!(
            head,
            Some(Head {
                body: Body::Hash { .. },
                ..
            })
        );
        let head = head.filter(|head| head.is_live(self.now));
        Ok(Slot {
            key,
            head,
            stored_hash,
            change,
        })
    }

    /// One field of the live hash in `slot`.
    pub(super) fn field(&mut self, slot: &Slot<'a>, field: &str) -> Result<Option<Bytes>> {
        if let Some(change) = slot.change.map(|index| &self.changes[index]) {
            let written = change.fields.get(field);
            if written.is_some() || change.clear_fields {
                return Ok(written.cloned());
            }
            if !self.is_stored_hash(slot.key)? {
                return Ok(None);
            }
        }
        self.records.field(slot.key, field)
    }

    /// All fields of the live hash in `slot`.
    pub(super) fn fields(&mut self, slot: &Slot<'a>) -> Result<BTreeMap<String, Vec<u8>>> {
        let Some(index) = slot.change else {
            return self.records.fields(slot.key);
        };
        let mut fields = BTreeMap::new();
        if !self.changes[index].clear_fields && self.is_stored_hash(slot.key)? {
            fields = self.records.fields(slot.key)?;
        }
        let written = self.changes[index].fields.iter();
        fields.extend(written.map(|(field, value)| (field.to_string(), value.to_vec())));
        Ok(fields)
    }

    /// A hash that this list created has no fields to ask the driver for.
    fn is_stored_hash(&mut self, key: &str) -> Result<bool> {
        Ok(matches!(
            self.records.head(key)?,
            Some(Head {
                body: Body::Hash { .. },
                ..
            })
        ))
    }

    /// Replaces whatever the key holds. Returns the change, for a new hash to add its fields to.
    #[inline]
    pub(super) fn replace(&mut self, slot: &Slot<'a>, head: Option<Head>) -> &mut Change<'a> {
        let change = self.update(slot, head);
        if slot.stored_hash {
            change.clear_fields = true;
            change.fields.clear();
        }
        change
    }

    /// Stores a new head and keeps the key's fields.
    #[inline]
    pub(super) fn update(&mut self, slot: &Slot<'a>, head: Option<Head>) -> &mut Change<'a> {
        let index = slot.change.unwrap_or_else(|| {
            let (key, fields) = (slot.key, BTreeMap::new());
            self.changes.push(Change {
                key,
                clear_fields: false,
                head: None,
                fields,
            });
            self.changes.len() - 1
        });
        let change = &mut self.changes[index];
        change.head = head;
        change
    }

    #[inline]
    pub(super) fn put_value(
        &mut self,
        slot: &Slot<'a>,
        value: Bytes,
        expires_at: Option<UnixMillis>,
    ) {
        self.replace(
            slot,
            Some(Head {
                body: Body::Value(value),
                expires_at,
            }),
        );
    }
}

impl Slot<'_> {
    /// The live value, or `if_hash` as an error.
    #[inline]
    pub(super) fn value(&self, if_hash: super::Fault) -> Result<Option<&[u8]>> {
        match self.head.as_ref().map(|head| &head.body) {
            Some(Body::Value(bytes)) => Ok(Some(bytes)),
            Some(Body::Hash { .. }) => Err(if_hash.at(self.key)),
            None => Ok(None),
        }
    }

    /// The number of fields in the live hash.
    pub(super) fn hash_len(&self) -> Result<Option<usize>> {
        match self.head.as_ref().map(|head| &head.body) {
            Some(Body::Hash { len }) => Ok(Some(*len)),
            Some(Body::Value(_)) => Err(super::Fault::NotAHash.at(self.key)),
            None => Ok(None),
        }
    }

    pub(super) fn expires_at(&self) -> Option<UnixMillis> {
        self.head.as_ref()?.expires_at
    }
}
