//! A store at its bound.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use counterstore_core::{
    Charged, Clock, Counter, ErrorKind, Expiry, List, Meter, Op, Outcome, Refund, Refunded, Result,
    SystemClock,
};

use crate::SMALL;
use crate::common::{Engine, MINUTE, ONE_A_MINUTE, charge, put_field, subject};
use crate::time::Ticking;

/// Calls `write` with rising numbers until the store is full, and returns how many fitted.
fn fill<T>(mut write: impl FnMut(usize) -> Result<T>) -> usize {
    let (fitted, error) = (0..SMALL as usize)
        .find_map(|number| Some((number, write(number).err()?)))
        .expect("the store never filled up");
    assert_eq!(error.kind(), ErrorKind::Full, "{error}");
    assert!(error.message().contains("max_memory"), "{error}");
    assert!(!error.outcome_unknown());
    fitted
}

fn fill_with_subjects(store: &impl Engine, first: usize) -> usize {
    fill(|number| store.take(&subject(first + number), ONE_A_MINUTE))
}

pub(crate) fn a_flood_of_new_keys_leaves_existing_limits_enforced<S: Engine>() {
    let (store, _clock) = S::frozen(SMALL);
    assert!(store.admits("exhausted", ONE_A_MINUTE));
    let fitted = fill_with_subjects(&store, 0);

    for number in fitted..10_000 {
        let error = store.take(&subject(number), ONE_A_MINUTE).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Full);
    }

    assert!(!store.admits("exhausted", ONE_A_MINUTE));
    assert!((0..fitted).all(|number| !store.admits(&subject(number), ONE_A_MINUTE)));
    assert!((SMALL * 3 / 4..=SMALL).contains(&store.used()));
}

pub(crate) fn a_full_store_serves_known_subjects_whose_short_window_has_ended<S: Engine>() {
    let (store, clock) = S::frozen(SMALL);
    let admits = |number: usize| {
        let keys = ["1s", "24h"].map(|period| format!("m1:api:{{user-{number}}}:{period}"));
        let window = |period_ms| Meter::FirstHit {
            limit: 9,
            period_ms,
        };
        let charges = [
            charge(&keys[0], window(1_000)),
            charge(&keys[1], window(86_400_000)),
        ];
        store
            .charge_all(&charges)
            .map(|(_, outcomes)| outcomes.iter().all(Charged::is_admitted))
    };
    let known = fill(admits);
    for _ in 0..3 {
        clock.advance(MINUTE);
        // A flood takes whatever room there is, and then every known subject comes at once.
        fill(|number| admits(known + number));
        assert!((0..known).all(|number| admits(number).unwrap()));
    }
    // Being known to one limiter opens no other.
    let joined = [
        "m1:api:{user-0}:24h",
        "m1:other:{user-0}:1m",
        "m1:other:{user-1}:1m",
        "m1:other:{user-2}:1m",
    ];
    let roomy = Meter::FirstHit {
        limit: 9,
        period_ms: 86_400_000,
    };
    let error = store
        .charge_all(&joined.map(|key| charge(key, roomy)))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Full);

    clock.advance(24 * 60 * MINUTE);
    assert_eq!(fill(|number| admits(known + number)), known);
}

pub(crate) fn a_short_window_keeps_its_room_wherever_its_sibling_is_in_the_call<S: Engine>() {
    let [short, long, other] = [
        ("m1:api:{alice}:1s", 1_000),
        ("m1:api:{alice}:24h", 86_400_000),
        ("m1:site:{all}:24h", 86_400_000),
    ]
    .map(|(key, period_ms)| {
        charge(
            key,
            Meter::FirstHit {
                limit: 9,
                period_ms,
            },
        )
    });
    let room_for_others_after = |charges: [_; 3]| {
        let (store, clock) = S::frozen(SMALL);
        store.charge_all(&charges).unwrap();
        clock.advance(2 * MINUTE);
        fill_with_subjects(&store, 0)
    };
    let room = room_for_others_after([short, long, other]);
    assert_eq!(room_for_others_after([short, other, long]), room);
    assert_eq!(room_for_others_after([long, other, short]), room);
}

pub(crate) fn a_full_store_recovers_as_keys_expire<S: Engine>() {
    let (store, clock) = S::frozen(SMALL);
    let fitted = fill_with_subjects(&store, 0);
    clock.advance(MINUTE - Duration::from_millis(1));
    assert_eq!(fill_with_subjects(&store, fitted), 0);
    clock.advance(Duration::from_millis(1));
    assert_eq!(fill_with_subjects(&store, fitted), fitted);
}

pub(crate) fn a_full_store_frees_exactly_the_keys_that_expired<S: Engine>() {
    let (store, clock) = S::frozen(SMALL);
    // Key n expires after 1 + n % 100 ms, so those that expire together lie far apart.
    let fitted = fill(|number| {
        let (limit, period_ms) = (1, 1 + number as u64 % 100);
        store.take(&subject(number), Meter::FirstHit { limit, period_ms })
    });
    let mut next = fitted;
    for elapsed in 0..100 {
        clock.advance(Duration::from_millis(1));
        let added = fill_with_subjects(&store, next);
        assert_eq!(added, (elapsed..fitted).step_by(100).count());
        next += added;
    }
    assert!((fitted..next).all(|number| !store.admits(&subject(number), ONE_A_MINUTE)));
}

pub(crate) fn a_full_store_still_refunds_and_lets_counters_grow<S: Engine>() {
    let (store, _clock) = S::frozen(SMALL);
    let (key, expiry) = ("counter", Expiry::Never);
    store.run(Op::Incr { key, by: 1, expiry }).unwrap();
    store.run(put_field("hash", "first", b"1")).unwrap();
    // With a charge left standing, the refund needs room for its marker.
    let meter = counterstore_core::Meter::FirstHit {
        limit: 2,
        period_ms: 60_000,
    };
    assert!(store.admits("meter", meter));
    let Ok(Charged::Admitted { ticket, .. }) = store.take("meter", meter) else {
        panic!("the second charge was not admitted");
    };
    fill_with_subjects(&store, 0);
    let fields = fill(|number| store.run(put_field("hash", &subject(number), b"1")));
    assert!(fields > 0, "new keys left no room for a hash to grow");

    let refund = Refund {
        key: "meter",
        meter,
        ticket,
        cost: 1,
        actual: 0,
        nonce: 0,
        quota_end: 0,
        marker: Some(counterstore_core::Marker {
            key: &"marker".repeat(20),
            life: counterstore_core::MarkerLife::WithTicket,
            not_after: None,
        }),
        frees: None,
    };
    for expected in [Refunded::Applied, Refunded::Repeated] {
        let outcome = store.run(Op::Refund(refund)).unwrap();
        assert_eq!(outcome, Outcome::Refunded(expected));
    }
    assert!(store.admits("meter", meter));

    let (by, expires_at) = (1 << 50, None);
    let value = by + 1;
    let grown = store.run(Op::Incr { key, by, expiry }).unwrap();
    assert_eq!(grown, Outcome::Counter(Counter { value, expires_at }));
    assert!(store.used() <= SMALL);
}

pub(crate) fn a_list_that_does_not_fit_changes_nothing<S: Engine>() {
    let (store, _clock) = S::frozen(SMALL);
    store.run(put_field("hash", "kept", b"1")).unwrap();
    let state = || (store.used(), store.run(Op::Get { key: "hash" }).unwrap());
    let before = state();

    let huge = vec![0; SMALL as usize];
    let ops = [
        Op::Charge(charge("meter", ONE_A_MINUTE)),
        Op::Delete { key: "hash" },
        put_field("other", "huge", &huge),
    ];
    let error = store.apply_sync(List::new(&ops).unwrap()).unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Full);
    assert_eq!(state(), before);
    assert!(store.admits("meter", ONE_A_MINUTE));
}

pub(crate) fn racing_threads_never_pass_the_bound<S: Engine>() {
    let alone = fill_with_subjects(&S::frozen(SMALL).0, 0);
    let (store, clock) = S::frozen(SMALL);
    // In the second round, the threads also race to free the keys of the first.
    for round in 0..2 {
        let together: usize = thread::scope(|scope| {
            let (store, first) = (&store, round * 1_000_000);
            let racers = [0, 1, 2, 3].map(|racer| {
                scope.spawn(move || fill_with_subjects(store, first + racer * 100_000))
            });
            racers.into_iter().map(|racer| racer.join().unwrap()).sum()
        });
        assert_eq!(together, alone);
        clock.advance(MINUTE);
    }
}

pub(crate) fn a_bound_too_small_to_use_is_refused<S: Engine>() {
    for bytes in [0, 1023] {
        let error = S::open(bytes, Arc::new(SystemClock)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.message().contains("max_memory"), "{error}");
    }
    assert!(S::frozen(1024).0.admits("key", ONE_A_MINUTE));
}

/// Each step of a sweep reads the clock, so counting the readings counts the steps.
pub(crate) fn a_flood_at_the_bound_starts_no_sweeps<S: Engine>() {
    let clock = Arc::new(Ticking::default());
    let store = S::open(SMALL, clock.clone()).unwrap();
    let (limit, period_ms) = (1, 1 << 40);
    let take = |number| store.take(&subject(number), Meter::FirstHit { limit, period_ms });
    let fitted = fill(take);

    let before = clock.now();
    assert!((fitted..fitted + 1_000).all(|number| take(number).is_err()));
    let readings = clock.now() - before;
    assert!(readings < 4_000, "{readings} readings for 1,000 calls");
}
