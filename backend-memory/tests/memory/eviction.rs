//! The moka store when it is told to evict.

use std::sync::Arc;
use std::thread;

use counterstore_core::{ErrorKind, ManualClock, Meter, Op, Outcome, Value, WhenFull};
use counterstore_memory::MokaStore;

use crate::SMALL;
use crate::common::{Engine, MINUTE, ONE_A_MINUTE, START, put_field, subject};
use crate::listing::all_keys;

fn evicting() -> (MokaStore, ManualClock) {
    let clock = ManualClock::new(START);
    let store = MokaStore::builder()
        .max_memory(SMALL)
        .when_full(WhenFull::Evict)
        .clock(Arc::new(clock.clone()));
    (store.build().unwrap(), clock)
}

/// The sweeper's thread may be the one that finishes an eviction.
fn wait_until_within_bound(store: &MokaStore) {
    counterstore_test_support::wait_until("the store is within its bound", || {
        store.memory_used() <= SMALL
    });
}

pub(crate) fn the_least_recently_used_keys_go_and_are_counted() {
    let (store, _clock) = evicting();
    assert!(store.admits("idle", ONE_A_MINUTE));
    assert!(store.admits("busy", ONE_A_MINUTE));
    for number in 0..2_000 {
        assert!(store.admits(&subject(number), ONE_A_MINUTE));
        assert!(!store.admits(&subject(number), ONE_A_MINUTE));
        assert!(!store.admits("busy", ONE_A_MINUTE));
    }
    wait_until_within_bound(&store);

    let kept = all_keys(&store);
    assert_eq!(store.evictions(), 2_002 - kept.len() as u64);
    assert!((1_900..2_000).all(|number| kept.contains(&subject(number))));
    assert!(store.admits("idle", ONE_A_MINUTE));
}

pub(crate) fn expired_keys_go_before_live_ones() {
    let (store, clock) = evicting();
    let (limit, period_ms) = (1, 86_400_000);
    let daily = Meter::FirstHit { limit, period_ms };
    assert!(store.admits("oldest", daily));
    for number in 0..2_000 {
        if number % 200 == 0 {
            clock.advance(MINUTE);
        }
        assert!(store.admits(&subject(number), ONE_A_MINUTE));
    }
    assert_eq!(store.evictions(), 0);
    assert!(!store.admits("oldest", daily));
}

pub(crate) fn a_growing_hash_evicts_others_until_it_alone_is_too_large() {
    let (store, _clock) = evicting();
    assert!((0..200).all(|number| store.admits(&subject(number), ONE_A_MINUTE)));
    let put = |number| store.run(put_field("hash", &subject(number), &[0; 1_000]));
    let fitted = (0..1_000).take_while(|&number| put(number).is_ok()).count();

    assert_eq!(put(fitted).unwrap_err().kind(), ErrorKind::Full);
    wait_until_within_bound(&store);
    assert!(store.evictions() >= 190, "{}", store.evictions());
    let Ok(Outcome::Record(Some(record))) = store.run(Op::Get { key: "hash" }) else {
        panic!("the hash is gone");
    };
    assert!(matches!(record.value, Value::Hash(fields) if fields.len() == fitted));
}

pub(crate) fn racing_threads_leave_the_store_within_its_bound() {
    let (store, clock) = evicting();
    let work = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..1_500 {
            let (key, field) = (subject(random.usize(..600)), subject(random.usize(..4)));
            let op = match random.u8(..10) {
                0 => Op::Delete { key: &key },
                _ => put_field(&key, &field, b"value"),
            };
            store.run(op).unwrap();
            clock.advance(MINUTE / 1_000);
        }
    };
    thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || work(seed));
        }
    });
    wait_until_within_bound(&store);
    assert!(store.evictions() > 0);

    // No cell was lost between the cache and its shard, and no byte was miscounted.
    for key in all_keys(&store) {
        store.run(Op::Delete { key: &key }).unwrap();
    }
    counterstore_test_support::wait_until("the store is empty", || store.memory_used() == 0);
}
