//! A shard's records: rows packed in slabs by width, under an index of four-byte places.
//!
//! A hash table is between an eighth and more than half empty. Holding only places, its empty
//! slots cost five bytes each instead of a whole row.

use counterstore_core::UnixMillis;
use counterstore_core::bounds::MAX_KEY_BYTES;
use counterstore_core::driver::{Body, Change};
use hashbrown::{HashMap, HashTable};

use super::row::{self, MAX_INLINE};
use super::slab::{BLOCK, SLACK_SHARE, Slab, class_for, width_of};
use crate::engine::{
    Contents, Hasher, InPlace, Key, NEVER, Size, Stored, Swept, Table, Text, View, allocated,
};

/// A row's share of the index when that is at its emptiest, just after growing.
const INDEX_WEIGHT: u64 = 12;

/// A record's share of the map of contents that are kept apart.
const APART_WEIGHT: u64 = 160;

/// How many blocks of rows one step of a sweep looks at.
const BLOCKS_PER_STEP: usize = 8;

/// The most steps that sweeping a whole shard takes.
const MOST_STEPS: usize = 512;

/// Where a row is: its slab's class in the low bits, and its slot in the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place(u32);

impl Place {
    const CLASS_BITS: u32 = 6;

    fn new(class: usize, slot: usize) -> Self {
        const { assert!(class_for(row::len(MAX_KEY_BYTES, MAX_INLINE)) < 1 << Self::CLASS_BITS) };
        Self((slot << Self::CLASS_BITS | class) as u32)
    }

    #[inline(always)]
    fn class(self) -> usize {
        self.0 as usize % (1 << Self::CLASS_BITS)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        self.0 as usize >> Self::CLASS_BITS
    }

    #[inline(always)]
    fn row(self, slabs: &[Slab]) -> &[u8] {
        slabs[self.class()].row(self.slot())
    }
}

pub(crate) struct PackedTable {
    index: HashTable<Place>,
    slabs: Vec<Slab>,
    /// Hashes and long values, by key. Each also has a row, which holds its deadline.
    apart: HashMap<Vec<u8>, Contents, Hasher>,
    hasher: Hasher,
}

impl PackedTable {
    #[inline(always)]
    fn find(&self, key: Key<&str>) -> Option<Place> {
        let mut candidates = self.index.iter_hash(key.hash).copied();
        candidates.find(|place| key.text.is(row::key(place.row(&self.slabs))))
    }

    #[inline]
    fn view<'a>(&'a self, row: &'a [u8]) -> View<'a> {
        row::value(row).map_or_else(|| self.apart[row::key(row)].view(), View::Value)
    }

    /// Stores a row for `key`, over its `old` one if that is as wide.
    fn put(
        &mut self,
        key: Key<&str>,
        old: Option<Place>,
        deadline: UnixMillis,
        value: Option<&[u8]>,
    ) {
        let text = key.text.as_bytes();
        let class = class_for(row::len(text.len(), value.map_or(0, <[u8]>::len)));
        match old {
            Some(old) if old.class() == class => {
                return self.slabs[class].write(old.slot(), deadline, text, value);
            }
            Some(old) => self.remove_row(old),
            None => {}
        }
        if self.slabs.len() <= class {
            self.slabs.reserve_exact(class + 1 - self.slabs.len());
            self.slabs.extend((self.slabs.len()..=class).map(Slab::new));
        }
        let slot = self.slabs[class].push();
        self.slabs[class].write(slot, deadline, text, value);
        let rehash = hash_of(&self.slabs, &self.hasher);
        self.index
            .insert_unique(key.hash, Place::new(class, slot), rehash);
    }

    fn remove_row(&mut self, place: Place) {
        let last = Place::new(place.class(), self.slabs[place.class()].len() - 1);
        let hash = hash_of(&self.slabs, &self.hasher);
        if let Ok(entry) = self.index.find_entry(hash(&place), |&it| it == place) {
            entry.remove();
        }
        if let Some(moved) = self.index.find_mut(hash(&last), |&it| it == last) {
            *moved = place;
        }
        self.slabs[place.class()].swap_remove(place.slot());
        if self.index.len() < self.index.num_buckets() / 8 || self.index.is_empty() {
            self.index.shrink_to_fit(hash_of(&self.slabs, &self.hasher));
        }
    }

    /// Drops what the row at `place` keeps apart, if anything.
    fn remove_apart(&mut self, place: Place) {
        let row = place.row(&self.slabs);
        if row::value(row).is_none() {
            self.apart.remove(row::key(row));
            if self.apart.len() <= self.apart.capacity() / 4 {
                self.apart.shrink_to_fit();
            }
        }
    }

    fn remove(&mut self, place: Place) {
        self.remove_apart(place);
        self.remove_row(place);
    }

    /// Removes the row at `place` if it expired by `cutoff`, and returns the weight freed.
    fn remove_if_expired(&mut self, place: Place, cutoff: UnixMillis) -> u64 {
        let row = place.row(&self.slabs);
        if cutoff < row::deadline(row) {
            return 0;
        }
        let weight = Self::weight(row::key(row).len(), self.view(row).size());
        self.remove(place);
        weight
    }
}

/// The first candidate is nearly always the one. A loop around it would slow every call.
#[cold]
#[inline(never)]
fn find_further(
    index: &HashTable<Place>,
    slab: &Slab,
    hash: u64,
    key: impl Text,
    len: usize,
) -> Option<Place> {
    let class = class_for(row::len(key.len(), len));
    let is_it =
        |place: &Place| place.class() == class && row::holds(slab.row(place.slot()), key, len);
    index.find(hash, is_it).copied()
}

fn hash_of<'a>(slabs: &'a [Slab], hasher: &'a Hasher) -> impl Fn(&Place) -> u64 + Copy + 'a {
    |place| hasher.hash(row::key(place.row(slabs)))
}

impl Table for PackedTable {
    type Shared = ();
    /// Nothing is evicted, and a write may move any row, so each use looks the key up afresh.
    type Pin = ();

    /// Even with the narrowest rows, a slab then fills little more than half of a place's slots.
    const MOST_MEMORY: u64 = 64 << 30;

    fn new((): &(), hasher: &Hasher) -> Self {
        Self {
            index: HashTable::new(),
            slabs: Vec::new(),
            apart: HashMap::with_hasher(hasher.clone()),
            hasher: hasher.clone(),
        }
    }

    #[inline]
    fn weight(key_len: usize, size: Size) -> u64 {
        let (inline, apart) = match size {
            Size::Value(len) if len <= MAX_INLINE => (len, 0),
            _ => (0, APART_WEIGHT + allocated(key_len) + size.on_heap()),
        };
        let width = width_of(class_for(row::len(key_len, inline)));
        (width + width / SLACK_SHARE) as u64 + INDEX_WEIGHT + apart
    }

    #[inline(always)]
    fn pin(&self, _: Key<impl Text>) {}

    #[inline]
    fn read<R>(&self, key: Key<&str>, (): &(), read: impl FnOnce(Option<Stored<'_>>) -> R) -> R {
        let row = self.find(key).map(|place| place.row(&self.slabs));
        read(row.map(|row| Stored {
            deadline: row::deadline(row),
            view: self.view(row),
        }))
    }

    #[inline(always)]
    fn edit<R>(
        &mut self,
        key: Key<impl Text>,
        (): &(),
        len: usize,
        edit: impl FnOnce(InPlace<'_>) -> Option<R>,
    ) -> Option<R> {
        // The lengths tell the slab and the row's layout, so only the slot is waited for.
        let row_len = row::len(key.text.len(), len);
        let class = class_for(row_len);
        let slab = self.slabs.get_mut(class).filter(|_| len <= MAX_INLINE)?;
        let first = *self.index.iter_hash(key.hash).next()?;
        let guess = (first.class() == class).then(|| slab.start_of_mut(first.slot(), row_len));
        let row = match guess {
            Some(row) if row::holds(row, key.text, len) => row,
            _ => {
                let place = find_further(&self.index, slab, key.hash, key.text, len)?;
                slab.start_of_mut(place.slot(), row_len)
            }
        };
        edit(row::in_place(row, len)?)
    }

    fn write(&mut self, key: Key<&str>, (): &(), change: &Change<'_>) {
        let old = self.find(key);
        let Some(head) = &change.head else {
            return old.into_iter().for_each(|old| self.remove(old));
        };
        let deadline = head.expires_at.unwrap_or(NEVER);
        match &head.body {
            Body::Value(value) if value.len() <= MAX_INLINE => {
                if let Some(old) = old {
                    self.remove_apart(old);
                }
                self.put(key, old, deadline, Some(value));
            }
            body => {
                let contents = self.apart.entry_ref(key.text.as_bytes()).or_default();
                contents.update(body, change);
                self.put(key, old, deadline, None);
            }
        }
    }

    fn sweep(&mut self, cutoff: UnixMillis) -> Swept {
        // Each step also reads every block's due time, so a huge shard must not take more steps.
        let mut blocks_left = BLOCKS_PER_STEP.max(self.index.len() / BLOCK / MOST_STEPS);
        let mut freed = 0;
        for class in 0..self.slabs.len() {
            // From the end, so that a row that moves into a gap is one that is not due.
            let mut end = self.slabs[class].len();
            while blocks_left > 0
                && let Some(slots) = self.slabs[class].due_block(end, cutoff)
            {
                (end, blocks_left) = (slots.start, blocks_left - 1);
                for slot in slots.rev() {
                    freed += self.remove_if_expired(Place::new(class, slot), cutoff);
                }
                self.slabs[class].review(end);
            }
        }
        let next_due = self.slabs.iter().map(Slab::next_due).min().unwrap_or(NEVER);
        Swept { freed, next_due }
    }

    fn for_each(&self, mut visit: impl FnMut(&[u8], UnixMillis)) {
        for slab in &self.slabs {
            for row in (0..slab.len()).map(|slot| slab.row(slot)) {
                visit(row::key(row), row::deadline(row));
            }
        }
    }
}
