use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use counterstore::memory::{MokaStore, ShardedStore};
use counterstore::{Allowance, ErrorKind, ManualClock, Quota, Store, TimeZone};
use counterstore_core::{
    Charged, CounterStore, KeyPattern, List, Page, Reply, Result, SyncStore, TaggedCharge,
    UnixMillis, async_trait,
};
use counterstore_test_support::backends::{START, Trial, block_on, plain_tests};
use futures_util::FutureExt;

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        a_store_in_memory_needs_no_runtime,
        a_known_subject_allocates_nothing,
        usual_calls_take_the_shortcut_once,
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
                let taken = api.take("alice").now_or_never().unwrap();
                admitted += u32::from(taken.unwrap().allowed());
                admitted += u32::from(api.call("alice").cost(1).take_sync().unwrap().allowed());
            }
        });
        assert_eq!((admitted, allocations.count_total), (4, 0), "{rates:?}");
    }
}

/// A real store, which counts how it is asked.
#[derive(Debug)]
struct Watched {
    store: ShardedStore,
    shortcuts: AtomicU32,
    lists: AtomicU32,
}

#[async_trait]
impl CounterStore for Watched {
    async fn apply(&self, list: List<'_>) -> Result<Reply> {
        self.apply_sync(list)
    }

    async fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page> {
        self.store.scan(prefix, cursor).await
    }

    fn as_sync(&self) -> Option<&dyn SyncStore> {
        Some(self)
    }
}

impl SyncStore for Watched {
    fn apply_sync(&self, list: List<'_>) -> Result<Reply> {
        self.lists.fetch_add(1, Relaxed);
        self.store.apply_sync(list)
    }

    fn pattern(&self, before: &str, after: &str) -> Option<KeyPattern> {
        self.store.pattern(before, after)
    }

    fn charge_sync(
        &self,
        charges: &[TaggedCharge<'_>],
        outcomes: &mut [Charged],
    ) -> Option<UnixMillis> {
        self.shortcuts.fetch_add(1, Relaxed);
        self.store.charge_sync(charges, outcomes)
    }
}

/// A list would give the same answers, at several times the cost.
fn usual_calls_take_the_shortcut_once() {
    let store = ShardedStore::builder().max_memory(4096);
    let watched = Arc::new(Watched {
        store: store
            .clock(Arc::new(ManualClock::new(START)))
            .build()
            .unwrap(),
        shortcuts: 0.into(),
        lists: 0.into(),
    });
    let asked = || [&watched.shortcuts, &watched.lists].map(|count| count.swap(0, Relaxed));
    let store: Store = watched.clone();
    let one = limiter(&store, "one", &["9/1h"]);
    let two = limiter(&store, "two", &["9/day", "9/s burst 9"]);
    let load = |_, _| async { std::io::Result::Ok(Allowance::new(9)) };
    let quota = Quota::builder("sms").time_zone(TimeZone::UTC);
    let quota = quota.build(store, load).unwrap();

    block_on(async {
        let joined = one.call("bob").and(quota.call("bob"));
        for call in [
            one.call("alice"),
            two.call("alice"),
            quota.call("alice"),
            joined,
        ] {
            assert!(allowed(call.clone()).await);
            asked();
            assert!(allowed(call.clone()).await);
            assert_eq!(asked(), [1, 0], "{call:?}");
        }
        let full = (0..100).find(|number| one.take_sync(&number.to_string()).is_err());
        assert!(full.is_some());
        asked();
        assert_eq!(one.take("new").await.unwrap_err().kind(), ErrorKind::Full);
        assert_eq!(asked(), [1, 1]);
    });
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
