//! The hot path allocates nothing.

use std::time::Duration;

use counterstore_core::charges::{Answer, ChargeReply, Charges};
use counterstore_core::{Charged, List, Meter, Op};
use counterstore_memory::DEFAULT_MAX_MEMORY;

use crate::allocator::allocations_in;
use crate::common::{Engine, START, charge, on_split_key, split, subject};

const FIFTY_OF_EACH_RATE: [Meter; 4] = {
    let (limit, period_ms) = (50, 1_000_000);
    let (start, end) = (START, START + 1_000_000);
    [
        Meter::Calendar { limit, start, end },
        Meter::FirstHit { limit, period_ms },
        Meter::Sliding { limit, period_ms },
        Meter::Gcra {
            amount: 1,
            period_ms,
            burst: limit,
        },
    ]
};

pub(crate) fn known_keys_need_no_allocation<S: Engine>() {
    let (store, clock) = S::frozen(DEFAULT_MAX_MEMORY);
    let keys = [0, 1, 2, 3].map(subject);
    let split = keys.each_ref().map(|key| split(key).unwrap());
    let (mut admitted, mut reply) = (0, ChargeReply::default());
    let mut round = || {
        let charges = [0, 1, 2, 3].map(|index| charge(&keys[index], FIFTY_OF_EACH_RATE[index]));
        let listed = store.apply_sync(List::new(&charges.map(Op::Charge)).unwrap());
        admitted += u64::from(!listed.unwrap().refused());

        let each = [0, 1, 2, 3].map(|index| on_split_key(&charges[index], &split[index]).unwrap());
        for group in [1, 2, 4] {
            let mut all_admitted = true;
            for some in each.chunks(group) {
                let answer = store.charge(&Charges::new(some).unwrap(), &mut reply);
                assert!(matches!(answer, Answer::Now(Ok(()))));
                all_admitted &= reply.outcomes().iter().all(Charged::is_admitted);
            }
            admitted += u64::from(all_admitted);
        }
        clock.advance(Duration::from_millis(1));
    };

    assert!(allocations_in(&mut round) > 0, "nothing is being counted");
    assert_eq!(allocations_in(|| (0..100).for_each(|_| round())), 0);
    // So both admissions and denials were measured.
    assert_eq!(admitted, 50);
}
