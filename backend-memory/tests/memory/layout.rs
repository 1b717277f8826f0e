//! Records move when others are removed or when they change size. None may be lost or mixed up.

use std::collections::BTreeMap;
use std::time::Duration;

use counterstore_core::{Clock, ErrorKind, Op, Outcome, Record, Value};
use counterstore_test_support::soak;
use fastrand::Rng;

use crate::common::Engine;
use crate::listing::all_keys;

fn any_value(random: &mut Rng) -> Value {
    let len = [0, 1, 8, 9, 56, 57, 64, 65, 300][random.usize(..9)];
    let bytes = vec![random.u8(..); len];
    match random.u8(..6) {
        0 => Value::Hash([(random.u8(..).to_string(), bytes)].into()),
        _ => Value::Bytes(bytes),
    }
}

pub(crate) fn every_size_of_record_survives_its_neighbours_coming_and_going<S: Engine>() {
    // Small enough to be full often, so that sweeps happen among the writes.
    let (store, clock) = S::frozen(400_000);
    let mut random = Rng::with_seed(2);
    let mut model = BTreeMap::<String, Record>::new();
    let mut refused = 0;
    for _ in 0..if soak() { 1_000_000 } else { 10_000 } {
        let number = random.usize(..3_000);
        let len = [4, 20, 20, 20, 40, 240, 1_024][number % 7];
        let key = &format!("{number:-^len$}");
        let now = clock.now();
        let live = model.get(key).filter(|old| old.expires_at > Some(now));
        let found = store.run(Op::Get { key }).unwrap();
        assert_eq!(found, Outcome::Record(live.cloned()), "{key}");

        if random.u8(..5) == 0 {
            store.run(Op::Delete { key }).unwrap();
            model.remove(key);
            continue;
        }
        let (value, expires_at) = (any_value(&mut random), Some(now + random.i64(1..6_000)));
        let (record, overwrite) = (&Record { value, expires_at }, true);
        match store.run(Op::Restore {
            key,
            record,
            overwrite,
        }) {
            Ok(_) => drop(model.insert(key.clone(), record.clone())),
            Err(error) if error.kind() == ErrorKind::Full => refused += 1,
            Err(error) => panic!("{error}"),
        }
        clock.advance(Duration::from_millis(1));
    }
    assert!(refused > 0, "the store was never full");

    model.retain(|_, record| record.expires_at > Some(clock.now()));
    assert!(all_keys(&store).iter().eq(model.keys()));
    for key in model.keys() {
        store.run(Op::Delete { key }).unwrap();
    }
    counterstore_test_support::wait_until("no byte is left counted", || store.used() == 0);
}
