//! Which calls share a transaction, and what waiting calls may hold.

use counterstore_core::{CounterStore, ErrorKind, Expiry, List, Op};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep};

use crate::map::{Map, SECOND, add};

#[tokio::test(start_paused = true)]
async fn calls_on_one_key_are_served_in_order_by_one_write() {
    let map = Map::default();
    let store = map.open(4).await;
    let counts = unconstrained(join_all((0..500).map(|_| add(&store, "key")))).await;

    assert!(counts.into_iter().map(Result::unwrap).eq(1..=500));
    let commits = &map.state().commits;
    assert_eq!((commits.len(), commits[0].put_rows.len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_busy_key_holds_up_only_the_calls_in_line_for_it() {
    let map = Map::default();
    let store = map.open(4).await;
    map.state().read_time = SECOND;
    let call = async |turn: u32, keys: &[&str]| {
        sleep(SECOND / 100 * turn).await;
        let ops: Vec<_> = keys.iter().map(|key| Op::Delete { key }).collect();
        store.apply(List::new(&ops).unwrap()).await.unwrap();
    };
    tokio::join!(
        call(0, &["a"]),
        call(1, &["b", "a"]),
        call(2, &["b"]),
        call(3, &["c"])
    );

    assert_eq!(map.state().locked, [&["a"][..], &["c"], &["a", "b"]]);
}

#[tokio::test(start_paused = true)]
async fn calls_behind_a_crowd_gather_for_a_moment_and_no_longer() {
    let map = Map::default();
    let store = map.open(4).await;
    map.state().read_time = SECOND;
    let call = async |key: u32| {
        let (start, delay) = (Instant::now(), SECOND / 1000 * key.saturating_sub(19));
        sleep(delay).await;
        add(&store, &key.to_string()).await.unwrap();
        start.elapsed()
    };
    let times = join_all((0..23).map(call)).await;

    let sizes: Vec<_> = map.state().locked.iter().map(Vec::len).collect();
    assert_eq!(sizes, [20, 3]);
    assert_eq!(times[22] - times[0], SECOND / 200);
}

#[tokio::test(start_paused = true)]
async fn one_slow_list_of_many_keys_delays_no_other_call() {
    let map = Map::default();
    let store = map.open(4).await;
    let keys: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let ops: Vec<_> = keys.iter().map(|key| Op::Delete { key }).collect();
    map.state().read_time = SECOND;
    let one_by_one = async {
        sleep(SECOND / 1000).await;
        map.state().read_time = Default::default();
        let start = Instant::now();
        for _ in 0..20 {
            add(&store, "other").await.unwrap();
        }
        start.elapsed()
    };
    let (slow, taken) = tokio::join!(store.apply(List::new(&ops).unwrap()), one_by_one);
    slow.unwrap();
    assert!(taken.is_zero(), "{taken:?}");
}

#[tokio::test(start_paused = true)]
async fn a_refused_list_fails_alone_even_if_refusals_break_the_connection() {
    let map = Map::default();
    let store = map.open(1).await;
    map.state().refused_key = Some("13");
    let keys: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    let results = join_all(keys.iter().map(|key| add(&store, key))).await;

    for (key, result) in keys.iter().zip(results) {
        let expected = (key != "13").then_some(1).ok_or((ErrorKind::Full, false));
        assert_eq!(
            result.map_err(|error| (error.kind(), error.outcome_unknown())),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_that_has_not_started_is_not_sent() {
    let map = Map::default();
    let store = map.open(1).await;
    assert!(add(&store, "dropped").now_or_never().is_none());
    add(&store, "kept").await.unwrap();
    assert_eq!(map.state().locked, [["kept"]]);
}

#[tokio::test(start_paused = true)]
async fn the_queue_accepts_64_mib_and_the_rest_wait_outside() {
    let map = Map::default();
    let store = map.open(1).await;
    let (value, keys) = (vec![0; 1 << 20], (0..80).map(|number| number.to_string()));
    let keys: Vec<_> = keys.collect();
    let mut calls: Vec<_> = keys
        .iter()
        .map(|key| store.set_nx_ex(key, &value, Expiry::Never))
        .collect();
    calls
        .iter_mut()
        .for_each(|call| assert!(unconstrained(call).now_or_never().is_none()));

    // Closing finishes all that was accepted. The calls are not polled, so no more get in.
    store.close().await.unwrap();
    assert_eq!(map.state().rows.len(), 63);
}
