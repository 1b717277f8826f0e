//! The bound on memory.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use counterstore_core::{Error, ErrorKind, WhenFull};

/// What a write needs room for. Each may fill more of the store than the one before it, so a
/// flood of new keys, or of new fields, cannot stop the store from serving the keys that it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    /// Up to seven eighths.
    NewKey,
    /// Up to fifteen sixteenths.
    LargerHash,
    /// A refund's marker, or a value that grows: up to the bound itself.
    Upkeep,
}

/// The room that one list needs.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) bytes: u64,
    pub(super) purpose: Purpose,
}

pub(super) struct Budget {
    used: AtomicU64,
    max: u64,
    when_full: WhenFull,
}

impl Budget {
    pub(super) fn new(max: u64, when_full: WhenFull) -> Self {
        Self {
            used: AtomicU64::new(0),
            max,
            when_full,
        }
    }

    pub(super) fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    pub(super) fn has_room(&self, claim: Claim) -> bool {
        self.after(self.used(), claim).is_some()
    }

    /// Takes the room if there is enough.
    pub(super) fn take(&self, claim: Claim) -> bool {
        let after = |used| self.after(used, claim);
        self.used
            .try_update(Ordering::Relaxed, Ordering::Relaxed, after)
            .is_ok()
    }

    /// Whether evicting other keys may make room for records that weigh this much in all.
    pub(super) fn may_evict_for(&self, weight: u64) -> bool {
        self.when_full == WhenFull::Evict && weight <= self.max
    }

    /// Takes room that eviction has yet to make.
    pub(super) fn overdraw(&self, bytes: u64) {
        self.used.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(super) fn release(&self, bytes: u64) {
        if bytes > 0 {
            self.used.fetch_sub(bytes, Ordering::Relaxed);
        }
    }

    #[cold]
    pub(super) fn full(&self, claim: Claim) -> Error {
        let (bytes, used, max) = (claim.bytes, self.used(), self.max);
        let kept = max - self.ceiling(claim.purpose);
        Error::new(
            ErrorKind::Full,
            format!(
                "the memory store has no room for {bytes} more bytes: live keys use {used} of \
                 its max_memory of {max}, and {kept} are kept for them and their refunds; raise \
                 max_memory, or wait for keys to expire"
            ),
        )
    }

    fn after(&self, used: u64, claim: Claim) -> Option<u64> {
        Some(used + claim.bytes).filter(|&after| after <= self.ceiling(claim.purpose))
    }

    fn ceiling(&self, purpose: Purpose) -> u64 {
        match (self.when_full, purpose) {
            (WhenFull::Evict, _) | (_, Purpose::Upkeep) => self.max,
            (_, Purpose::LargerHash) => self.max - self.max / 16,
            (_, Purpose::NewKey) => self.max - self.max / 8,
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory")
            .field("used", &self.used())
            .field("max", &self.max)
            .field("when_full", &self.when_full)
            .finish()
    }
}
