//! Memory does not grow with every client ever seen.

use std::time::Duration;

use counterstore_core::Meter;
use counterstore_memory::DEFAULT_MAX_MEMORY;
use counterstore_test_support::{soak, wait_until};

use crate::allocator::heap_growth;
use crate::common::{Engine, MINUTE, ONE_A_MINUTE, subject};

/// Room for what does not depend on the number of keys, such as moka's queues.
const UNCOUNTED: u64 = 256 << 10;

pub(crate) fn churn_at_the_bound_levels_off<S: Engine>() {
    let (keys, bound) = match soak() {
        true => (10_000_000, 16 << 20),
        false => (20_000, 256 << 10),
    };
    let (store, clock) = S::frozen(bound);
    let grown = heap_growth();
    // One key arrives each millisecond, and the live ones always fit.
    let (limit, period_ms) = (1, bound / 1_000);
    let mut peaks = [0; 2];
    for number in 0..keys {
        assert!(store.admits(&subject(number), Meter::FirstHit { limit, period_ms }));
        clock.advance(Duration::from_millis(1));
        let peak = &mut peaks[2 * number / keys];
        *peak = grown().max(*peak);
    }
    println!("peaks of the two halves: {peaks:?}, at a bound of {bound}");
    assert!(peaks[1] <= peaks[0] + peaks[0] / 4, "{peaks:?}");
    assert!(peaks[1] <= bound + bound / 2 + UNCOUNTED, "{peaks:?}");
}

pub(crate) fn keys_written_once_are_freed_without_being_touched<S: Engine>() {
    let (store, clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let grown = heap_growth();
    let (waves, keys) = if soak() {
        (10, 1_000_000)
    } else {
        (1, 100_000)
    };
    for wave in 0..waves {
        let mut numbers = wave * keys..(wave + 1) * keys;
        assert!(numbers.all(|number| store.admits(&subject(number), ONE_A_MINUTE)));
        let peak = grown();
        clock.advance(MINUTE);
        wait_until("every key is freed", || store.used() == 0);
        wait_until("the heap has shrunk", || grown() <= peak / 10);
        println!("wave {wave}: from {peak} bytes down to {}", grown());
    }
}
