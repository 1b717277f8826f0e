//! What other programs see of our keys, and what we make of theirs.

use std::collections::BTreeMap;

use counterstore_core::bounds::MAX_HASH_FIELDS;
use counterstore_core::{CounterStore, Decrement, ErrorKind, List, Op, Record, Value};
use counterstore_redis::RedisStore;
use counterstore_test_support::{RedisServer, why_no_frozen_clock};

use crate::support::{HOUR, START, connect, eventually, take};

trials![why_no_frozen_clock();
    counters_and_hashes_are_plain_keys_with_native_ttls,
    keys_planted_without_a_ttl_gain_one,
    other_types_are_left_alone,
    a_hash_of_the_most_fields_is_stored_and_replaced,
    a_prefix_is_text_and_hides_other_keys,
    a_listing_starts_over_after_a_restart,
];

async fn start(options: &str) -> (RedisServer, RedisStore) {
    let server = RedisServer::builder().frozen_at(START).start();
    let store = connect(&format!("{}?{options}", server.url())).await;
    (server, store)
}

async fn counters_and_hashes_are_plain_keys_with_native_ttls() {
    let (server, store) = start("prefix=shop:").await;
    store
        .incr_with_ttl("n", 1_000_000_000_000_000, HOUR)
        .await
        .unwrap();
    store.hash_incr("h", "f", -7, HOUR).await.unwrap();
    assert_eq!(
        server.command::<i64>(&["INCR", "shop:n"]),
        1_000_000_000_000_001
    );
    assert_eq!(server.command::<i64>(&["HINCRBY", "shop:h", "f", "1"]), -6);
    let taken = store
        .check_and_decrement("n", 1_000_000_000_000_001)
        .await
        .unwrap();
    assert_eq!(taken, Decrement::Taken { left: 0 });
    assert_eq!(server.command::<String>(&["GET", "shop:n"]), "0");
    for key in ["shop:n", "shop:h"] {
        assert_eq!(server.command::<i64>(&["PTTL", key]), 3_600_000);
    }
    assert_eq!(server.command::<u64>(&["DBSIZE"]), 2);
}

async fn keys_planted_without_a_ttl_gain_one() {
    let (server, store) = start("").await;
    server.command::<()>(&["SET", "n", "5"]);
    server.command::<()>(&["HSET", "h", "f", "5"]);
    take(&store, "m", 5, 1).await.unwrap();
    server.command::<()>(&["PERSIST", "m"]);

    assert_eq!(store.incr_with_ttl("n", 0, HOUR).await.unwrap().value, 5);
    assert_eq!(store.hash_incr("h", "f", 0, HOUR).await.unwrap(), 5);
    assert_eq!(take(&store, "m", 5, 1).await.unwrap(), Some(3));
    for key in ["n", "h", "m"] {
        assert_eq!(server.command::<i64>(&["PTTL", key]), 3_600_000, "{key}");
    }
}

async fn other_types_are_left_alone() {
    let (server, store) = start("").await;
    server.command::<()>(&["SADD", "set", "member"]);
    let errors = [
        store.get("set").await.unwrap_err(),
        store.incr_with_ttl("set", 1, HOUR).await.unwrap_err(),
        store.hash_put("set", "f", b"v", HOUR).await.unwrap_err(),
        store.check_and_decrement("set", 1).await.unwrap_err(),
        take(&store, "set", 5, 1).await.unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::WrongType; 5]);
    assert!(!store.set_nx_ex("set", b"v", HOUR).await.unwrap());
    assert_eq!(
        server.command::<Vec<String>>(&["SMEMBERS", "set"]),
        ["member"]
    );
    assert!(store.delete("set").await.unwrap());

    let mut connection = server.connect().unwrap();
    redis::cmd("HSET")
        .arg(("h", &b"\xff"[..], "v"))
        .exec(&mut connection)
        .unwrap();
    redis::cmd("SET")
        .arg((&b"\xff"[..], "v"))
        .exec(&mut connection)
        .unwrap();
    let error = store.get("h").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.outcome_unknown()),
        (ErrorKind::WrongType, false)
    );
    assert_eq!(store.list("").await.unwrap(), ["h"]);

    // Only the client sees such a field, when the list's writes are already made.
    let ops = [Op::Get { key: "h" }, Op::Delete { key: "h" }];
    let error = store.apply(List::new(&ops).unwrap()).await.unwrap_err();
    assert!(error.outcome_unknown());
}

async fn a_hash_of_the_most_fields_is_stored_and_replaced() {
    let (server, store) = start("").await;
    // 7,998 arguments at once would crash Redis 6.2.6.
    for size in [MAX_HASH_FIELDS, 3999] {
        let fields: BTreeMap<_, _> = (0..size)
            .map(|n| (format!("{size}:{n}"), vec![1]))
            .collect();
        let record = Record {
            value: Value::Hash(fields),
            expires_at: Some(START + 5),
        };
        let ops = [Op::Restore {
            key: "h",
            record: &record,
            overwrite: true,
        }];
        store.apply(List::new(&ops).unwrap()).await.unwrap();
        assert_eq!(server.command::<usize>(&["HLEN", "h"]), size);
        assert_eq!(server.command::<i64>(&["PTTL", "h"]), 5);
    }
}

async fn a_prefix_is_text_and_hides_other_keys() {
    let (server, store) = start("prefix=[a-z]*%3F\\").await;
    server.command::<()>(&["SET", "other?\\k", "1"]);
    store.incr_with_ttl("k", 1, HOUR).await.unwrap();
    assert_eq!(store.list("").await.unwrap(), ["k"]);
    assert_eq!(server.command::<String>(&["GET", "[a-z]*?\\k"]), "1");
    assert_eq!(
        store.scan("", Some("nonsense")).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

async fn a_listing_starts_over_after_a_restart() {
    let (mut server, store) = start("").await;
    server.command::<()>(&[
        "EVAL",
        "for n = 1, 3000 do redis.call('SET', n, 1) end",
        "0",
    ]);
    server.command::<()>(&["SAVE"]);
    let mut page = store.scan("", None).await.unwrap();
    let mut keys: std::collections::BTreeSet<_> = page.keys.into_iter().collect();
    assert!(page.next.is_some());
    server.restart();
    while let Some(cursor) = page.next {
        page = eventually(|| store.scan("", Some(&cursor))).await;
        keys.extend(page.keys);
    }
    assert_eq!(keys.len(), 3000);
}
