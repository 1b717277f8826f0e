//! Rows of one width, side by side with no gaps.

use std::ops::Range;

use counterstore_core::UnixMillis;

use super::row;
use crate::engine::NEVER;

/// Rows are watched for expiry in blocks of this many, so a sweep skips those with none due.
pub(super) const BLOCK: usize = 32;

/// The spare room that a slab takes when it grows, as a share of its size. Doubling would waste
/// more than everything else together.
pub(super) const SLACK_SHARE: usize = 16;

/// Widths rise in steps of 8 bytes up to here, and in steps of 32 for the rare longer rows.
const FINE_LIMIT: usize = 256;

/// The number of the narrowest slab that fits a row of `len` bytes.
#[inline]
pub(super) const fn class_for(len: usize) -> usize {
    match len.checked_sub(FINE_LIMIT) {
        Some(beyond) => FINE_LIMIT / 8 + beyond.div_ceil(32),
        None => len.div_ceil(8),
    }
}

#[inline]
pub(super) const fn width_of(class: usize) -> usize {
    match class.checked_sub(FINE_LIMIT / 8) {
        Some(beyond) => FINE_LIMIT + beyond * 32,
        None => class * 8,
    }
}

pub(super) struct Slab {
    bytes: Vec<u8>,
    width: usize,
    len: usize,
    /// For each block, an instant before which none of its rows expires.
    due: Vec<UnixMillis>,
}

impl Slab {
    pub(super) fn new(class: usize) -> Self {
        Self {
            bytes: Vec::new(),
            width: width_of(class),
            len: 0,
            due: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn row(&self, slot: usize) -> &[u8] {
        self.start_of(slot, self.width)
    }

    /// The first `len` bytes of a row.
    #[inline(always)]
    pub(super) fn start_of(&self, slot: usize, len: usize) -> &[u8] {
        &self.bytes[slot * self.width..][..len]
    }

    #[inline(always)]
    pub(super) fn start_of_mut(&mut self, slot: usize, len: usize) -> &mut [u8] {
        &mut self.bytes[slot * self.width..][..len]
    }

    /// Adds a blank row for the caller to [`write`](Self::write), and returns its slot.
    pub(super) fn push(&mut self) -> usize {
        if self.bytes.len() == self.bytes.capacity() {
            self.bytes.reserve_exact(self.slack());
        }
        self.bytes.resize(self.bytes.len() + self.width, 0);
        self.len += 1;
        self.due.resize(self.len.div_ceil(BLOCK), NEVER);
        self.len - 1
    }

    pub(super) fn write(
        &mut self,
        slot: usize,
        deadline: UnixMillis,
        key: &[u8],
        value: Option<&[u8]>,
    ) {
        row::write(self.start_of_mut(slot, self.width), deadline, key, value);
        self.watch(slot);
    }

    /// Removes a row by moving the last one into its slot.
    pub(super) fn swap_remove(&mut self, slot: usize) {
        self.len -= 1;
        let last = self.len * self.width;
        if slot < self.len {
            self.bytes.copy_within(last.., slot * self.width);
            self.watch(slot);
        }
        self.bytes.truncate(last);
        self.due.truncate(self.len.div_ceil(BLOCK));
        if self.len == 0 || self.bytes.capacity() - last > 3 * self.slack() {
            let slack = if self.len == 0 { 0 } else { self.slack() };
            self.bytes.shrink_to(last + slack);
            self.due.shrink_to_fit();
        }
    }

    /// The slots of the last block before slot `end` in which a row may have expired by `cutoff`.
    pub(super) fn due_block(&self, end: usize, cutoff: UnixMillis) -> Option<Range<usize>> {
        let blocks = &self.due[..end.div_ceil(BLOCK)];
        let block = blocks.iter().rposition(|&due| due <= cutoff)?;
        Some(self.slots_of(block))
    }

    /// Learns when the block that holds `slot` is really due, after its rows have changed.
    pub(super) fn review(&mut self, slot: usize) {
        let block = slot / BLOCK;
        let deadlines = self
            .slots_of(block)
            .map(|slot| row::deadline(self.row(slot)));
        if let Some(earliest) = deadlines.min() {
            self.due[block] = earliest;
        }
    }

    pub(super) fn next_due(&self) -> UnixMillis {
        self.due.iter().copied().min().unwrap_or(NEVER)
    }

    fn slots_of(&self, block: usize) -> Range<usize> {
        block * BLOCK..self.len.min((block + 1) * BLOCK)
    }

    fn watch(&mut self, slot: usize) {
        let deadline = row::deadline(self.row(slot));
        let due = &mut self.due[slot / BLOCK];
        *due = deadline.min(*due);
    }

    fn slack(&self) -> usize {
        (self.len / SLACK_SHARE + 1) * self.width
    }
}
