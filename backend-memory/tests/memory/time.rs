//! Where a store gets its time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use counterstore_core::{Charged, Clock, Meter, UnixMillis};
use counterstore_memory::DEFAULT_MAX_MEMORY;

use crate::common::{Engine, START, charge};

/// Gains a millisecond each time it is read, and now and then lets another thread overtake.
#[derive(Debug, Default)]
pub(crate) struct Ticking(AtomicI64);

impl Clock for Ticking {
    fn now(&self) -> UnixMillis {
        let now = START + self.0.fetch_add(1, Ordering::SeqCst);
        if now % 64 == 0 {
            thread::yield_now();
        }
        now
    }
}

pub(crate) fn time_never_runs_backwards_for_a_key<S: Engine>() {
    let store = S::open(DEFAULT_MAX_MEMORY, Arc::new(Ticking::default())).unwrap();
    let (limit, period_ms) = (1 << 40, 1 << 40);
    let call = |number: usize| {
        let charges = [charge("{key}", Meter::FirstHit { limit, period_ms })];
        let (now, outcome) = match number % 2 {
            0 => store.charge_all(&charges).unwrap(),
            _ => store.by_list(&charges).unwrap(),
        };
        let Charged::Admitted { usage, .. } = outcome[0] else {
            panic!("{outcome:?}");
        };
        (limit - usage.remaining, now)
    };
    let mut calls: Vec<_> = thread::scope(|scope| {
        let racers = [(); 4].map(|()| scope.spawn(|| (0..1_000).map(call).collect::<Vec<_>>()));
        let calls = racers.into_iter().flat_map(|racer| racer.join().unwrap());
        calls.collect()
    });
    calls.sort_unstable();
    assert!(calls.is_sorted_by_key(|&(_, now)| now));
}
