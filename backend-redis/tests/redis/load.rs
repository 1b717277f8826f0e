//! Callers that keep counting while a test breaks things, and the books that must balance after.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use counterstore_core::{CounterStore, ErrorKind, List, Op, OperationId};
use counterstore_redis::RedisStore;
use counterstore_test_support::{soak, wait_until};
use tokio::task::JoinSet;

use crate::support::{HOUR, PATIENCE, charge, eventually, usage};

pub(crate) const TAG: &str = "{load}";

/// Each way of counting has a key, and takes its own path through the driver.
#[derive(Clone, Copy, Debug)]
enum Way {
    Counter,
    Meter,
    /// Repeats each call, with its operation id, until it is acknowledged.
    WithIds,
}

const WAYS: [Way; 3] = [Way::Counter, Way::Meter, Way::WithIds];
const CALLERS_EACH: usize = 4;

#[derive(Debug, Default)]
struct Tally {
    acknowledged: AtomicU64,
    unknown: AtomicU64,
    not_applied: AtomicU64,
}

struct Shared {
    store: RedisStore,
    tallies: [Tally; 3],
    stopping: AtomicBool,
}

pub(crate) struct Load {
    shared: Arc<Shared>,
    callers: JoinSet<()>,
}

/// One way's final figures.
#[derive(Debug)]
pub(crate) struct Books {
    way: Way,
    acknowledged: u64,
    unknown: u64,
    not_applied: u64,
    stored: u64,
}

pub(crate) struct Audit(Vec<Books>);

/// How often a test repeats its fault.
pub(crate) fn repeats(usual: usize) -> usize {
    if soak() { usual * 25 } else { usual }
}

impl Load {
    pub(crate) fn start(store: RedisStore) -> Self {
        let shared = Arc::new(Shared {
            store,
            tallies: Default::default(),
            stopping: AtomicBool::new(false),
        });
        let ways = WAYS.into_iter().flat_map(|way| [way; CALLERS_EACH]);
        let callers = ways.map(|way| shared.clone().keep_counting(way)).collect();
        let load = Self { shared, callers };
        load.wait_for_progress();
        load
    }

    pub(crate) fn store(&self) -> &RedisStore {
        &self.shared.store
    }

    /// Returns once every way has had calls acknowledged that began after this one.
    pub(crate) fn wait_for_progress(&self) {
        self.wait_for("calls are acknowledged", |tally| {
            tally.acknowledged.load(SeqCst)
        });
    }

    pub(crate) fn wait_for_failures(&self) {
        self.wait_for("calls fail", |tally| tally.not_applied.load(SeqCst));
    }

    fn wait_for(&self, what: &str, count: fn(&Tally) -> u64) {
        let before = self.shared.tallies.each_ref().map(count);
        wait_until(what, || {
            let mut counts = self.shared.tallies.iter().map(count).zip(before);
            counts.all(|(now, before)| now > before + 2 * CALLERS_EACH as u64)
        });
    }

    pub(crate) async fn finish(self) -> Audit {
        self.wait_for_progress();
        self.shared.stopping.store(true, SeqCst);
        self.callers.join_all().await;
        let mut books = Vec::new();
        for (way, tally) in WAYS.into_iter().zip(&self.shared.tallies) {
            let (store, key) = (&self.shared.store, key_of(way));
            let stored = match way {
                Way::Counter => {
                    eventually(|| store.incr_with_ttl(&key, 0, HOUR))
                        .await
                        .value as u64
                }
                Way::Meter | Way::WithIds => usage(store, &key).await,
            };
            books.push(Books {
                way,
                acknowledged: tally.acknowledged.load(SeqCst),
                unknown: tally.unknown.load(SeqCst),
                not_applied: tally.not_applied.load(SeqCst),
                stored,
            });
        }
        Audit(books)
    }
}

fn key_of(way: Way) -> String {
    format!("{TAG}:{way:?}")
}

impl Shared {
    async fn keep_counting(self: Arc<Self>, way: Way) {
        let key = key_of(way);
        while !self.stopping.load(SeqCst) {
            let id = format!("{TAG}:id:{}", fastrand::u128(..));
            let op = match way {
                Way::Counter => Op::Incr {
                    key: &key,
                    by: 1,
                    expiry: HOUR,
                },
                Way::Meter | Way::WithIds => charge(&key, 1 << 50, 1),
            };
            let ops = [op];
            let list = List::new(&ops).unwrap();
            if let Way::WithIds = way {
                let list = list
                    .with_id(OperationId {
                        key: &id,
                        ttl: 4 * PATIENCE,
                    })
                    .unwrap();
                while !self.call(way, list).await {}
            } else {
                self.call(way, list).await;
            }
        }
    }

    async fn call(&self, way: Way, list: List<'_>) -> bool {
        let tally = &self.tallies[way as usize];
        let result = self.store.apply(list).await;
        let count = match &result {
            Ok(_) => &tally.acknowledged,
            Err(error) if error.outcome_unknown() => &tally.unknown,
            Err(_) => &tally.not_applied,
        };
        count.fetch_add(1, SeqCst);
        if let Err(error) = &result {
            assert!(
                matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Full),
                "{error}"
            );
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
        result.is_ok()
    }
}

impl Audit {
    /// Nothing counted twice, and nothing counted that was reported as not applied.
    pub(crate) fn assert_nothing_extra(&self) -> &Self {
        for books in &self.0 {
            let in_doubt = if let Way::WithIds = books.way {
                0
            } else {
                books.unknown
            };
            assert!(books.stored <= books.acknowledged + in_doubt, "{books:?}");
        }
        self
    }

    /// acknowledged <= stored <= acknowledged + unknown, and exact with operation ids.
    pub(crate) fn assert_balanced(&self) -> &Self {
        assert_eq!(self.lost(), 0, "{:?}", self.0);
        self.assert_nothing_extra()
    }

    pub(crate) fn assert_no_call_failed(&self) {
        let failed: u64 = self
            .0
            .iter()
            .map(|books| books.unknown + books.not_applied)
            .sum();
        assert_eq!(failed, 0, "{:?}", self.0);
    }

    pub(crate) fn unknown(&self) -> u64 {
        self.0.iter().map(|books| books.unknown).sum()
    }

    pub(crate) fn lost(&self) -> u64 {
        self.0
            .iter()
            .map(|books| books.acknowledged.saturating_sub(books.stored))
            .sum()
    }
}
