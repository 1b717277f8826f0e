use std::collections::HashMap;

use counterstore::{DuplicateGuard, ErrorKind};
use counterstore_test_support::backends::{Backend, Trial, on_every_backend};
use serde::Serialize;

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    on_every_backend![
        one_identical_request_passes_in_five_seconds,
        different_requests_are_not_taken_for_duplicates,
        the_order_of_map_keys_does_not_matter,
        a_released_request_may_be_retried,
    ]
}

fn guard(backend: &Backend) -> DuplicateGuard {
    DuplicateGuard::builder("orders")
        .build(backend.store.clone())
        .unwrap()
}

async fn one_identical_request_passes_in_five_seconds(backend: Backend) {
    let guard = guard(&backend);
    for (wait, expected) in [(SECOND, 1), (5 * SECOND - MILLISECOND, 0), (MILLISECOND, 1)] {
        backend.advance(wait).await;
        let admitted = admitted_of(20, |_| {
            let guard = guard.clone();
            async move { guard.call("pay", "alice", b"card 4242").take().await }
        });
        assert_eq!(admitted.await, expected);
    }
    let keys = backend.store.list("").await.unwrap();
    assert!(keys.len() == 1 && !keys[0].contains("alice"), "{keys:?}");

    let twice = DuplicateGuard::builder("twice")
        .rate("2/1m")
        .build(backend.store.clone())
        .unwrap();
    for expected in [true, true, false] {
        assert_eq!(allowed(twice.call("pay", "alice", b"")).await, expected);
    }
}

async fn different_requests_are_not_taken_for_duplicates(backend: Backend) {
    let guard = guard(&backend);
    for (scope, caller, body) in [
        ("/a", "alice", r#"{"id":"Aa"}"#),
        ("/a", "alice", r#"{"id":"BB"}"#),
        ("/a", "bob", r#"{"id":"BB"}"#),
        ("/b", "bob", r#"{"id":"BB"}"#),
        ("/bb", "ob", r#"{"id":"BB"}"#),
    ] {
        assert!(allowed(guard.call(scope, caller, body.as_bytes())).await);
    }
}

async fn the_order_of_map_keys_does_not_matter(backend: Backend) {
    #[derive(Serialize)]
    struct Order(Vec<HashMap<u32, u32>>);

    let guard = guard(&backend);
    // Each map has its own random order.
    let order = |price| Order(vec![(0..50).map(|item| (item, price)).collect()]);
    for (order, expected) in [(order(1), true), (order(1), false), (order(2), true)] {
        assert_eq!(
            allowed(guard.call_with_value("pay", "alice", &order).unwrap()).await,
            expected
        );
    }
    let not_json = HashMap::from([((1, 2), 3)]);
    assert_eq!(
        guard
            .call_with_value("pay", "alice", &not_json)
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidInput
    );
}

async fn a_released_request_may_be_retried(backend: Backend) {
    let guard = guard(&backend);
    let call = guard.call("pay", "alice", b"order");
    let receipt = reserve(call.clone()).await;
    backend.advance(4 * SECOND).await;
    receipt.refund(&backend.store).await.unwrap();
    assert!(allowed(call.clone()).await);
    backend.advance(4 * SECOND).await;
    assert!(
        !allowed(call).await,
        "the retry has five seconds of its own"
    );
}
