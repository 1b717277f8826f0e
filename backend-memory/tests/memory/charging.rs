//! `charge` finds its keys without spelling them, and must be no different from a list.

use std::thread;
use std::time::Duration;

use counterstore_core::{
    Charge, Charged, Clock, Expiry, Grant, List, Meter, Op, Record, Result, UnixMillis, Value,
};
use counterstore_core::{Outcome, bounds::MAX_COUNT};
use counterstore_memory::DEFAULT_MAX_MEMORY;
use counterstore_test_support::soak;
use fastrand::Rng;

use crate::common::{Engine, ONE_A_MINUTE, charge, put_field};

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

/// Mostly of the algorithm that goes with its key.
fn any_charge<'a>(random: &mut Rng, keys: &'a [String], now: UnixMillis) -> Charge<'a> {
    let index = random.usize(..keys.len());
    let algorithm = match random.u8(..8) {
        0 => random.u8(..5),
        _ => index as u8 % 5,
    };
    Charge {
        cost: [0, 1, 1, 1, 1, 2, 7, MAX_COUNT + 1][random.usize(..8)],
        ..charge(&keys[index], any_meter(random, now, algorithm))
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
                not_before: 0,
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

pub(crate) fn a_charge_does_what_a_list_does<S: Engine>() {
    let (fast, fast_clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let (slow, slow_clock) = S::frozen(DEFAULT_MAX_MEMORY);
    // Lengths around those where a key's row changes, and some with braces after their tag.
    let mut keys = ["{a}b}", "{a}b{c}"].map(String::from).to_vec();
    for len in [1, 15, 16, 32, 33, 255, 256] {
        keys.extend(["a", "b"].map(|middle| format!("{{{middle:-^len$}}}")));
    }
    let mut random = Rng::with_seed(1);
    let (mut admitted, mut undone) = ([0; 3], 0);
    for step in 0..if soak() { 1_000_000 } else { 16_000 } {
        let now = fast_clock.now();
        let key = &keys[random.usize(..keys.len())];
        if random.u8(..12) == 0 {
            let outcomes = disturb(&fast, &mut random.clone(), key, now);
            assert_eq!(disturb(&slow, &mut random, key, now), outcomes);
        }
        let count = [1, 1, 1, 2, 2, 2, 3, 3, 4, 5][random.usize(..10)];
        let charges: Vec<_> = (0..count)
            .map(|_| any_charge(&mut random, &keys, now))
            .collect();

        let answer = fast.charge_all(&charges);
        if let Ok((_, outcomes)) = &answer {
            let all_admitted = outcomes.iter().all(Charged::is_admitted);
            admitted[count.min(3) - 1] += usize::from(all_admitted);
            undone += usize::from(outcomes[0].is_admitted() && !all_admitted);
        }
        assert_eq!(
            comparable(answer),
            comparable(slow.by_list(&charges)),
            "step {step}"
        );
        for &Charge { key, .. } in &charges {
            let [left, right] = [&fast, &slow].map(|store| comparable(store.run(Op::Get { key })));
            assert_eq!(left, right, "step {step}");
        }

        let pause = Duration::from_millis(random.u64(..2));
        fast_clock.advance(pause);
        slow_clock.advance(pause);
    }
    assert!(
        admitted[0] > 1_000 && admitted[1] > 50 && undone > 50,
        "only {admitted:?} were admitted, and {undone} refused by a later meter"
    );
}

pub(crate) fn charges_and_lists_racing_admit_exactly_the_limit<S: Engine>() {
    let (store, _clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let (limit, period_ms) = (4_000, 1_000);
    let meter = Meter::FirstHit { limit, period_ms };
    // So the first racer's charges are all refused.
    assert!(store.admits("{spent}", ONE_A_MINUTE));
    let admits = |racer: usize| {
        let shared = charge("{shared}", meter);
        let (_, outcomes) = match racer {
            0 => store.charge_all(&[shared, charge("{spent}", ONE_A_MINUTE)]),
            1 => store.charge_all(&[shared]),
            2 => store.charge_all(&[shared, charge("{left}", meter)]),
            3 => store.charge_all(&[charge("{left}", meter), shared]),
            _ => store.by_list(&[charge("{right}", meter), shared]),
        }
        .unwrap();
        outcomes.iter().all(Charged::is_admitted)
    };
    let admitted: usize = thread::scope(|scope| {
        let race = |racer| scope.spawn(move || (0..1_500).filter(|_| admits(racer)).count());
        let racers = [0, 1, 2, 3, 4].map(race);
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!(admitted as u64, limit);
}
