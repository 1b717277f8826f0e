use std::sync::Arc;

use counterstore::memory::{MokaStore, ShardedStore};
use counterstore::{ErrorKind, ManualClock, Store};
use counterstore_test_support::backends::{START, Trial, block_on, plain_tests};

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        a_store_in_memory_needs_no_runtime,
        a_known_subject_allocates_nothing,
        a_store_that_waits_says_so,
    ]
}

fn stores() -> [Store; 2] {
    let clock = Arc::new(ManualClock::new(START));
    [
        Arc::new(MokaStore::builder().clock(clock.clone()).build().unwrap()),
        Arc::new(ShardedStore::builder().clock(clock).build().unwrap()),
    ]
}

fn a_store_in_memory_needs_no_runtime() {
    for store in stores() {
        for rate in THREE_OF_EACH_KIND {
            let api = limiter(&store, "api", &[rate]);
            assert_eq!(api.take_sync("alice").unwrap().remaining(), 2);
            assert_eq!(
                api.call("alice").cost(2).take_sync().unwrap().remaining(),
                0
            );
            assert_eq!(api.take_sync("alice").unwrap().refused_by(), Some("api"));
        }
    }
}

fn a_known_subject_allocates_nothing() {
    let [_, sharded] = stores();
    for rates in [&["5/day"][..], &["5/s burst 5"], &["5/1h", "9/1h sliding"]] {
        let api = limiter(&sharded, "api", rates);
        assert!(api.take_sync("alice").unwrap().allowed());
        let mut admitted = 0;
        let allocations = allocation_counter::measure(|| {
            for _ in 0..10 {
                admitted += u32::from(api.take_sync("alice").unwrap().allowed());
                admitted += u32::from(api.call("alice").cost(1).take_sync().unwrap().allowed());
            }
        });
        assert_eq!((admitted, allocations.count_total), (4, 0), "{rates:?}");
    }
}

fn a_store_that_waits_says_so() {
    let directory = tempfile::tempdir().unwrap();
    let store = block_on(counterstore::open(&format!(
        "sled://{}",
        directory.path().display()
    )))
    .unwrap();
    let error = limiter(&store, "api", &["1/s"])
        .take_sync("alice")
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}
