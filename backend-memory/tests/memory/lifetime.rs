//! The background thread.

use std::sync::Arc;
use std::time::Duration;

use counterstore_core::{Charge, Expiry, ManualClock, Meter, Op};
use counterstore_memory::DEFAULT_MAX_MEMORY;
use counterstore_test_support::wait_until;

use crate::common::{Engine, MINUTE, ONE_A_MINUTE, START, charge, put_field};
use crate::listing::all_keys;

pub(crate) fn background_work_ends_with_the_store<S: Engine>() {
    let clock = Arc::new(ManualClock::new(START));
    let store = S::open(DEFAULT_MAX_MEMORY, clock.clone()).unwrap();
    assert!(store.admits("key", ONE_A_MINUTE));
    assert!(Arc::strong_count(&clock) > 1);
    drop(store);
    // The thread holds the engine, and with it the clock, for as long as it runs.
    assert_eq!(Arc::strong_count(&clock), 1);
}

pub(crate) fn the_sweeper_frees_expired_keys_and_no_others<S: Engine>() {
    let (store, clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let one_per = |period_ms| Meter::Gcra {
        amount: 1,
        period_ms,
        burst: 100,
    };
    let set = |key, value, expiry| store.run(Op::SetNx { key, value, expiry }).unwrap();

    set("forever", b"1", Expiry::Never);
    let one_more_millisecond = MINUTE + Duration::from_millis(1);
    set("last-moment", b"1", one_more_millisecond.into());
    // Each charge moves this meter's deadline, in place, from before the sweep to after it.
    assert!((0..3).all(|_| store.admits("extended", one_per(30_000))));
    let survivors = store.used();

    set("large", &[0; 5_000], MINUTE.into());
    store.run(put_field("hash", "field", b"1")).unwrap();
    // A faster rate brings this one's deadline from after the sweep to before it.
    let slow = Charge {
        cost: 10,
        ..charge("shortened", one_per(30_000))
    };
    store.charge_all(&[slow]).unwrap();
    assert!(store.admits("shortened", one_per(1)));

    clock.advance(MINUTE);
    wait_until("the expired keys are freed", || store.used() <= survivors);
    assert_eq!(store.used(), survivors);
    let expected = ["extended", "forever", "last-moment"].map(String::from);
    assert_eq!(all_keys(&store), expected.into());
}
