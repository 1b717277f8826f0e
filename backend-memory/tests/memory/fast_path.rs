//! `charge_sync` has a path of its own, which must be no different from a list.

use std::thread;
use std::time::Duration;

use counterstore_core::{
    Charge, Clock, Expiry, Grant, List, Meter, Op, Record, Result, UnixMillis, Value,
};
use counterstore_core::{Outcome, bounds::MAX_COUNT};
use counterstore_memory::DEFAULT_MAX_MEMORY;
use counterstore_test_support::soak;
use fastrand::Rng;

use crate::common::{Engine, charge, put_field};

fn any_meter(random: &mut Rng, now: UnixMillis, algorithm: u8) -> Meter {
    let (limit, period_ms) = (random.u64(..6), random.u64(..40));
    match algorithm {
        0 => Meter::FirstHit { limit, period_ms },
        1 => Meter::Sliding { limit, period_ms },
        2 => Meter::Gcra {
            amount: random.u64(..4),
            period_ms,
            burst: limit,
        },
        3 => Meter::Calendar {
            limit,
            start: now - random.i64(-2..20),
            end: now + random.i64(-2..20),
        },
        _ => Meter::Quota,
    }
}

/// Leaves something other than a running meter at `key`.
fn disturb(store: &impl Engine, random: &mut Rng, key: &str, now: UnixMillis) -> Vec<Outcome> {
    let soon = now + random.i64(1..30);
    let bytes = vec![b'1'; [1, 24, 40, 200][random.usize(..4)]];
    let hash = Record {
        value: Value::Hash([("field".into(), bytes.clone())].into()),
        expires_at: Some(soon),
    };
    let grant = |step| Op::Grant { key, step };
    let mut ops = vec![Op::Delete { key }];
    match random.u8(..5) {
        0 => ops.push(Op::SetNx {
            key,
            value: &bytes,
            expiry: Expiry::At(soon),
        }),
        1 => ops.push(Op::Restore {
            key,
            record: &hash,
            overwrite: true,
        }),
        2 => ops.extend([
            grant(Grant::Lease { nonce: 1 }),
            grant(Grant::Load {
                lease: 1,
                granted: 5,
                used: 0,
                until: soon,
            }),
        ]),
        3 => ops.insert(0, put_field("scratch", "field", &bytes)),
        _ => {}
    }
    let reply = store.apply_sync(List::new(&ops).unwrap()).unwrap();
    reply.outcomes.into_vec()
}

fn comparable<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{:?}: {error}", error.kind()))
}

pub(crate) fn a_lone_charge_does_what_a_list_of_it_does<S: Engine>() {
    let (fast, fast_clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let (slow, slow_clock) = S::frozen(DEFAULT_MAX_MEMORY);
    // Keys that differ in one byte, at lengths around those where comparing them changes its way.
    let mut keys = vec![String::new()];
    for len in [1, 15, 16, 32, 33, 1_024, 1_025] {
        keys.extend(["a", "b"].map(|middle| format!("{middle:-^len$}")));
    }
    let mut random = Rng::with_seed(1);
    let mut admitted = 0;
    for step in 0..if soak() { 1_000_000 } else { 8_000 } {
        let (index, now) = (random.usize(..keys.len()), fast_clock.now());
        let key = &keys[index][..];
        if random.u8(..12) == 0 && (1..=1_024).contains(&key.len()) {
            let outcomes = disturb(&fast, &mut random.clone(), key, now);
            assert_eq!(disturb(&slow, &mut random, key, now), outcomes);
        }
        let algorithm = match random.u8(..8) {
            0 => random.u8(..5),
            _ => index as u8 % 5,
        };
        let charge = Charge {
            cost: [0, 1, 1, 1, 1, 2, 7, MAX_COUNT + 1][random.usize(..8)],
            ..charge(key, any_meter(&mut random, now, algorithm))
        };

        let alone = fast.charge_sync(&charge).map(|(at, charged)| {
            assert_eq!(at, now);
            Outcome::Charged(charged)
        });
        admitted += usize::from(alone.as_ref().is_ok_and(|outcome| !outcome.is_refusal()));
        let listed = slow.run(Op::Charge(charge));
        assert_eq!(comparable(alone), comparable(listed), "step {step}");
        let [left, right] = [&fast, &slow].map(|store| comparable(store.run(Op::Get { key })));
        assert_eq!(left, right, "step {step}");

        let pause = Duration::from_millis(random.u64(..2));
        fast_clock.advance(pause);
        slow_clock.advance(pause);
    }
    assert!(admitted > 1_000, "only {admitted} charges were admitted");
}

pub(crate) fn lone_charges_and_lists_racing_admit_exactly_the_limit<S: Engine>() {
    let (store, _clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let (limit, period_ms) = (3_000, 1_000);
    let meter = Meter::FirstHit { limit, period_ms };
    let admits = |racer: usize| {
        if racer < 2 {
            return store.admits("shared", meter);
        }
        let own = Op::Charge(charge(["left", "right"][racer - 2], meter));
        let mut ops = [Op::Charge(charge("shared", meter)), own];
        ops.rotate_left(racer - 2);
        let reply = store.apply_sync(List::new(&ops).unwrap());
        !reply.unwrap().refused()
    };
    let admitted: usize = thread::scope(|scope| {
        let race = |racer| scope.spawn(move || (0..1_500).filter(|_| admits(racer)).count());
        let racers = [0, 1, 2, 3].map(race);
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!(admitted as u64, limit);
}
