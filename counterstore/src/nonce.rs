//! Numbers that tell one charge, generation or lease from another.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use counterstore_core::bounds::MAX_NONCE;

thread_local! {
    static LAST: Cell<u64> = const { Cell::new(0) };
}

/// Each thread counts up from a random start. That is cheaper than a random number for each
/// charge, and collides less: only where two threads' runs overlap.
#[inline(always)]
pub(crate) fn next() -> u64 {
    let nonce = match LAST.get() {
        0 => random_start(),
        last => last.wrapping_add(1),
    };
    // Not `LAST.set`, which is never inlined.
    LAST.with(|last| last.set(nonce));
    nonce & MAX_NONCE
}

#[cold]
fn random_start() -> u64 {
    // The standard library seeds this from the operating system.
    RandomState::new().hash_one(())
}
