//! More data than the cache holds: what is evicted must come back exactly as it was.

use std::collections::BTreeMap;

use counterstore_core::{CounterStore, List, Op};
use counterstore_sled::SledStore;
use futures_util::future::{join, join_all};

use crate::support::{IN_AN_HOUR, Site, counter, trials};

trials![
    counts_stay_exact_while_the_cache_overflows,
    a_hash_is_whole_across_sled_and_memory,
    listing_merges_sled_and_memory_over_many_pages,
    a_scan_after_a_burst_of_writes_lists_each_key_once,
    a_listing_holds_few_large_values_at_a_time,
];

async fn counts_stay_exact_while_the_cache_overflows() {
    const FILLERS: usize = 1000;
    let site = Site::new();
    let store = &site.open_periodic().await;
    store.set_nx_ex("cold", b"1", IN_AN_HOUR).await.unwrap();
    let filler = |index: usize| (format!("filler {index}"), vec![index as u8; 100_000]);
    let flood = async {
        for (key, value) in (0..FILLERS).map(filler) {
            assert!(store.set_nx_ex(&key, &value, IN_AN_HOUR).await.unwrap());
            tokio::task::yield_now().await;
        }
        for (key, _) in (0..FILLERS).map(filler) {
            assert!(
                !store.set_nx_ex(&key, b"", IN_AN_HOUR).await.unwrap(),
                "{key} is forgotten"
            );
            tokio::task::yield_now().await;
        }
    };
    // Each counter rests for long enough to be evicted between its turns.
    let count = |caller: usize| async move {
        for turn in 0..1200 {
            let key = format!("counter {caller} {}", turn % 300);
            let value = store.hash_incr(&key, "field", 1, IN_AN_HOUR).await.unwrap();
            assert_eq!(value, turn / 300 + 1, "{key}");
            tokio::task::yield_now().await;
        }
    };
    join(flood, join_all((0..4).map(count))).await;
    assert_eq!(counter(store, "cold").await, 1);
    assert_eq!(store.list("filler ").await.unwrap().len(), FILLERS);
}

async fn put(store: &SledStore, field: &str, value: &str) -> bool {
    store
        .hash_put("hash", field, value.as_bytes(), IN_AN_HOUR)
        .await
        .unwrap()
}

async fn assert_fields(store: &SledStore, fields: &[(&str, &str)]) {
    let expected = fields
        .iter()
        .map(|&(name, value)| (name.into(), value.into()));
    assert_eq!(
        store.hash_get_all("hash").await.unwrap(),
        BTreeMap::from_iter(expected)
    );
}

async fn a_hash_is_whole_across_sled_and_memory() {
    let site = Site::new();
    let store = site.open().await;
    assert!(put(&store, "kept", "1").await && put(&store, "changed", "1").await);
    // Its fields would be this hash's too, if keys and fields were simply joined.
    store
        .hash_put("hashk", "ept", b"other", IN_AN_HOUR)
        .await
        .unwrap();
    drop(store);

    let store = site.open().await;
    assert!(!put(&store, "changed", "2").await && put(&store, "added", "2").await);
    assert_fields(&store, &[("kept", "1"), ("changed", "2"), ("added", "2")]).await;
    drop(store);

    let store = site.open().await;
    assert!(store.delete("hash").await.unwrap() && put(&store, "changed", "3").await);
    assert_eq!(store.hash_get("hash", "kept").await.unwrap(), None);
    assert_fields(&store, &[("changed", "3")]).await;
    drop(store);
    assert_fields(&site.open().await, &[("changed", "3")]).await;
}

async fn listing_merges_sled_and_memory_over_many_pages() {
    let site = Site::new();
    let key = |index: usize| format!("key {index:04}");
    let store = site.open_periodic().await;
    for index in (0..5000).step_by(2) {
        store
            .incr_with_ttl(&key(index), 1, IN_AN_HOUR)
            .await
            .unwrap();
    }
    store.incr_with_ttl("kez", 1, IN_AN_HOUR).await.unwrap();
    drop(store);

    let store = site.open_periodic().await;
    let (deleted, added) = ([0, 1998, 2000, 4998], [1, 1999, 4999]);
    for index in deleted {
        store.delete(&key(index)).await.unwrap();
    }
    for index in added {
        let ops = [Op::Incr {
            key: &key(index),
            by: 1,
            expiry: IN_AN_HOUR,
        }];
        store.apply(List::new(&ops).unwrap()).await.unwrap();
    }
    let is_there = |index: &usize| {
        added.contains(index) || index.is_multiple_of(2) && !deleted.contains(index)
    };
    let expected: Vec<_> = (0..5000).filter(is_there).map(key).collect();
    assert!(store.list("key").await.unwrap() == expected);
}

async fn a_scan_after_a_burst_of_writes_lists_each_key_once() {
    let site = Site::new();
    let keys = Vec::from_iter((0..5000).map(|index| format!("key {index:04}")));
    let store = site.open_periodic().await;
    for key in keys.iter().step_by(2) {
        store.incr_with_ttl(key, 1, IN_AN_HOUR).await.unwrap();
    }
    drop(store);

    let store = site.open_periodic().await;
    for key in &keys {
        store.incr_with_ttl(key, 1, IN_AN_HOUR).await.unwrap();
    }
    let mut page = store.scan("", None).await.unwrap();
    let mut listed = page.keys;
    while let Some(cursor) = page.next {
        page = store.scan("", Some(&cursor)).await.unwrap();
        listed.extend(page.keys);
    }
    assert_eq!(listed.len(), keys.len());
    assert!(listed == keys);
}

async fn a_listing_holds_few_large_values_at_a_time() {
    let site = Site::new();
    let keys = Vec::from_iter(('a'..='f').map(String::from));
    let store = site.open_periodic().await;
    for key in &keys {
        let value = vec![1; 1 << 20];
        store.set_nx_ex(key, &value, IN_AN_HOUR).await.unwrap();
    }
    drop(store);

    let store = site.open().await;
    assert!(store.scan("", None).await.unwrap().next.is_some());
    assert_eq!(store.list("").await.unwrap(), keys);
}
