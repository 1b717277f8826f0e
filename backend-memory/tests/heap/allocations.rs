//! The hot path allocates nothing.

use std::time::Duration;

use counterstore_core::{List, Meter, Op};
use counterstore_memory::DEFAULT_MAX_MEMORY;

use crate::allocator::allocations_in;
use crate::common::{Engine, START, charge, subject};

pub(crate) fn known_keys_need_no_allocation<S: Engine>() {
    let (store, clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let (limit, period_ms) = (50, 1_000_000);
    let (start, end) = (START, START + 1_000_000);
    let meters = [
        Meter::Calendar { limit, start, end },
        Meter::FirstHit { limit, period_ms },
        Meter::Sliding { limit, period_ms },
        Meter::Gcra {
            amount: 1,
            period_ms,
            burst: limit,
        },
    ];
    let keys = [0, 1, 2, 3].map(subject);
    let mut admitted = 0;
    let mut round = || {
        let ops = [0, 1, 2, 3].map(|index| Op::Charge(charge(&keys[index], meters[index])));
        let reply = store.apply_sync(List::new(&ops).unwrap()).unwrap();
        admitted += u64::from(!reply.refused());
        let alone = keys.iter().zip(meters);
        let alone = alone.filter(|&(key, meter)| store.admits(key, meter));
        admitted += u64::from(alone.count() == meters.len());
        clock.advance(Duration::from_millis(1));
    };

    assert!(allocations_in(&mut round) > 0, "nothing is being counted");
    assert_eq!(allocations_in(|| (0..100).for_each(|_| round())), 0);
    // So both admissions and denials were measured.
    assert_eq!(admitted, limit);
}
