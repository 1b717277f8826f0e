//! Journals as a run of rows: the sum of their changes, with each key once.

use std::collections::{BTreeMap, btree_map};
use std::io;
use std::ops::Range;
use std::path::Path;

use counterstore_core::driver::Change;
use smallvec::SmallVec;

use super::journal;
use super::rows::{self, BLOCK_BYTES, Blocks};
use crate::error::damaged;
use crate::keyed::Keyed;

#[derive(Default)]
pub(super) struct Fold {
    keys: Keyed<Box<str>, Folded>,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Folded {
    head_value: SmallVec<[u8; 56]>,
    fields: BTreeMap<Box<str>, Box<[u8]>>,
}

impl Fold {
    pub(super) fn of_journals(root: &Path, numbers: Range<u64>) -> io::Result<Self> {
        let mut fold = Self::default();
        for number in numbers {
            if journal::read(root, number, &mut |change| fold.add(change))?.torn {
                return Err(damaged("a journal fails its checksum"));
            }
        }
        Ok(fold)
    }

    pub(super) fn keys(&self) -> u64 {
        self.keys.len() as u64
    }

    fn add(&mut self, change: Change<'_>) {
        let index = self.keys.get_index_of(change.key);
        let index = index.unwrap_or_else(|| {
            self.keys
                .insert_full(change.key.into(), Folded::default())
                .0
        });
        let folded = &mut self.keys[index];
        if change.clear_fields {
            folded.fields.clear();
        }
        for (name, value) in change.fields {
            folded.fields.insert(name.into(), value[..].into());
        }
        let clears = change.clear_fields || rows::clears(&folded.head_value);
        self.scratch.clear();
        rows::put_head_value(&mut self.scratch, clears, change.head.as_ref());
        folded.head_value = SmallVec::from_slice(&self.scratch);
    }

    pub(super) fn blocks(&self) -> Blocks<'_> {
        let keys = self.keys.iter().map(|(key, folded)| (&**key, folded));
        let mut keys: Vec<(&str, &Folded)> = keys.collect();
        keys.sort_unstable_by_key(|(key, _)| *key);
        let (mut keys, mut head_id) = (keys.into_iter(), Vec::new());
        let mut fields = btree_map::Iter::<Box<str>, Box<[u8]>>::default();
        Box::new(std::iter::from_fn(move || {
            let mut block = Vec::with_capacity(2 * BLOCK_BYTES);
            while block.len() < BLOCK_BYTES {
                if let Some((name, value)) = fields.next() {
                    rows::put_row(&mut block, &rows::field_id(&head_id, name), value);
                } else if let Some((key, folded)) = keys.next() {
                    head_id.clear();
                    head_id.extend(rows::shifted(key));
                    rows::put_row(&mut block, &head_id, &folded.head_value);
                    fields = folded.fields.iter();
                } else {
                    break;
                }
            }
            (!block.is_empty()).then_some(Ok(block))
        }))
    }
}
