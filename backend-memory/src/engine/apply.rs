//! Lists: lock, read the clock, evaluate, find room, commit.

use std::collections::BTreeMap;

use counterstore_core::bounds::NEVER;
use counterstore_core::driver::{self, Body, Bytes, Change, Head, Records};
use counterstore_core::{List, Op, Reply, Result};
use smallvec::SmallVec;

use super::Engine;
use super::budget::{Growth, Purpose};
use super::count::{Count, Exactly};
use super::fields::Fields;
use super::key::{Key, Text};
use super::locked::Locked;
use super::row::Row;
use super::table::Table;

impl<T: Table> Engine<T> {
    pub(crate) fn apply(&self, list: List<'_>) -> Result<Reply> {
        let mut keys = SmallVec::<[_; 4]>::new();
        for key in list.keys() {
            let key = self.hasher.key(Text::Whole(key.as_bytes()));
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        match keys.len() {
            1 => self.apply_to(Exactly::<1>, &keys, list),
            2..=4 => self.apply_to(Exactly::<4>, &keys, list),
            count => self.apply_to(count, &keys, list),
        }
    }

    fn apply_to(&self, count: impl Count, keys: &[Key<'_>], list: List<'_>) -> Result<Reply> {
        self.with_room(|may_evict| {
            // Places to spare repeat the last key, and are never used.
            let key = |position: usize| keys[position.min(keys.len() - 1)];
            let mut locked = Locked::new(self, count, key);
            for position in 0..keys.len() {
                locked.find(position);
            }
            let (reply, changes) = driver::evaluate(list, self.time.now(), &mut locked)?;

            let (mut growth, mut rows) = (Growth::default(), SmallVec::<[_; 2]>::new());
            let mut in_place = SmallVec::<[_; 4]>::new();
            for change in &changes {
                let position = locked.position(change.key);
                let (before, old) = (locked.weight(position), locked.row(position));
                let after = match new_row(change, old) {
                    Some(row) => {
                        let after = T::weight(&row);
                        rows.push((position, row));
                        after
                    }
                    None => {
                        in_place.push((position, change));
                        weight_in_place(change, old, before)
                    }
                };
                growth.add(before, after, purpose_of(list, change, old.is_some()));
            }
            if !locked.settle(growth, may_evict) {
                return Err(growth.into());
            }
            for (position, change) in in_place {
                locked.change_in_place(position, change);
            }
            locked.put_all(rows);
            Ok(reply)
        })
    }
}

/// The row that `change` makes, or `None` if it removes the `old` one or fits in it.
fn new_row(change: &Change<'_>, old: Option<&Row>) -> Option<Row> {
    let head = change.head.as_ref()?;
    let deadline = head.expires_at.unwrap_or(NEVER);
    let key = old.map_or(Text::Whole(change.key.as_bytes()), Row::key);
    match &head.body {
        Body::Value(value) if old.is_some_and(|old| old.has_room_for(value, deadline)) => None,
        Body::Value(value) => Some(Row::with_value(key, value, deadline)),
        Body::Hash { .. } if !change.clear_fields && old.and_then(Row::fields).is_some() => None,
        Body::Hash { .. } => Some(Row::with_fields(key, Fields::new(&change.fields), deadline)),
    }
}

fn weight_in_place(change: &Change<'_>, old: Option<&Row>, before: u64) -> u64 {
    match (&change.head, old.and_then(Row::fields)) {
        (None, _) => 0,
        (Some(_), Some(fields)) => before - fields.weight() + fields.weight_with(&change.fields),
        (Some(_), None) => before,
    }
}

fn purpose_of(list: List<'_>, change: &Change<'_>, has_a_row: bool) -> Purpose {
    // Its marker, or the meter that its late excess goes to.
    let is_a_refunds = |op: &Op<'_>| {
        matches!(op, Op::Refund(refund) if refund.key == change.key
            || refund.marker.is_some_and(|marker| marker.key == change.key))
    };
    match change.head.as_ref().map(|head| &head.body) {
        _ if !has_a_row && !list.ops().iter().any(is_a_refunds) => Purpose::NewKey,
        Some(Body::Hash { .. }) => Purpose::LargerHash,
        _ => Purpose::Upkeep,
    }
}

impl<T: Table, C: Count> Locked<'_, '_, T, C> {
    fn position(&self, key: &str) -> usize {
        let key = key.as_bytes();
        // The same address is the usual case, and needs no look at the text.
        let mut texts = self.keys().map(|key| key.text);
        let is_there = |text| matches!(text, Text::Whole(whole) if std::ptr::eq(whole, key));
        (texts.clone().position(is_there))
            .or_else(|| texts.position(|text| text == Text::Whole(key)))
            .expect("a list touches only the keys that it declares")
    }

    fn change_in_place(&mut self, position: usize, change: &Change<'_>) {
        let Some(head) = &change.head else {
            return self.remove(position);
        };
        let deadline = head.expires_at.unwrap_or(NEVER);
        match &head.body {
            Body::Value(value) => self.edit(position, |row| row.overwrite(value, deadline)),
            Body::Hash { .. } => self.resize(position, |row| {
                if let Some(fields) = row.edit_fields(deadline) {
                    fields.set_all(&change.fields);
                }
            }),
        }
    }

    fn hash(&self, key: &str) -> Option<&Fields> {
        self.row(self.position(key))?.fields()
    }
}

impl<T: Table, C: Count> Records for Locked<'_, '_, T, C> {
    fn head(&mut self, key: &str) -> Result<Option<Head>> {
        Ok(self.row(self.position(key)).map(Row::head))
    }

    fn field(&mut self, key: &str, field: &str) -> Result<Option<Bytes>> {
        Ok(self
            .hash(key)
            .and_then(|hash| hash.get(field))
            .map(Bytes::from_slice))
    }

    fn fields(&mut self, key: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        Ok(self.hash(key).map(Fields::to_map).unwrap_or_default())
    }
}
