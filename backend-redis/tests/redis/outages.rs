//! One primary that drops replies, stalls, restarts, fills up or turns into a replica.

use std::sync::Arc;
use std::time::{Duration, Instant};

use counterstore_core::{CounterStore, ErrorKind, List, Op};
use counterstore_test_support::{FaultProxy, RedisServer, wait_until, why_no_redis};
use futures_util::FutureExt;

use crate::load::{Load, repeats};
use crate::support::{
    HOUR, PATIENCE, assert_back_in_time, assert_mentions, connect, connect_with_timeout,
    eventually, script_calls, take, together, until, usage,
};

trials![why_no_redis();
    a_take_whose_reply_is_lost_counts_once_and_says_so,
    a_read_whose_reply_is_lost_was_not_applied,
    dropped_replies_and_cut_connections_keep_the_books,
    stalls_keep_the_books,
    flushed_scripts_fail_no_call,
    restarts_keep_the_books,
    a_stalled_server_ends_a_call_by_its_deadline_then_fails_fast,
    a_server_that_greets_but_runs_no_script_keeps_failing_fast,
    calls_that_gave_up_are_not_sent_later,
    the_queue_is_bounded,
    the_size_of_the_queue_is_bounded,
    a_connection_cut_while_idle_costs_no_call,
    running_out_of_memory_keeps_the_books,
    a_primary_that_turns_replica_is_refused_until_it_is_back,
    closing_finishes_the_calls_under_way,
];

const SHORT: Duration = Duration::from_millis(300);

fn proxied() -> (RedisServer, FaultProxy) {
    let server = RedisServer::start();
    let proxy = FaultProxy::start(server.address());
    (server, proxy)
}

fn assert_resumes(load: &Load) {
    let started = Instant::now();
    load.wait_for_progress();
    assert_back_in_time(started);
}

async fn a_take_whose_reply_is_lost_counts_once_and_says_so() {
    let (_server, proxy) = proxied();
    let store = connect(&proxy.url()).await;
    proxy.drop_next_reply();
    let error = take(&store, "k", 10, 1).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.outcome_unknown()),
        (ErrorKind::Unavailable, true)
    );
    assert_eq!(usage(&store, "k").await, 1);
}

async fn a_read_whose_reply_is_lost_was_not_applied() {
    let (_server, proxy) = proxied();
    let store = connect(&proxy.url()).await;
    proxy.drop_next_reply();
    assert!(!store.get("k").await.unwrap_err().outcome_unknown());
}

async fn dropped_replies_and_cut_connections_keep_the_books() {
    let (_server, proxy) = proxied();
    let load = Load::start(connect(&proxy.url()).await);
    for _ in 0..repeats(3) {
        for fault in [FaultProxy::drop_next_reply, FaultProxy::cut_connections] {
            let accepted = proxy.connections_accepted();
            fault(&proxy);
            wait_until("it reconnects", || proxy.connections_accepted() > accepted);
            assert_resumes(&load);
        }
    }
    assert!(load.finish().await.assert_balanced().unknown() > 0);
}

async fn stalls_keep_the_books() {
    let (server, proxy) = proxied();
    let load = Load::start(connect_with_timeout(&proxy.url(), SHORT).await);
    for _ in 0..repeats(1) {
        for stall in [FaultProxy::stall, FaultProxy::stall_replies] {
            stall(&proxy);
            load.wait_for_failures();
            proxy.resume();
            assert_resumes(&load);
        }
        server.pause();
        load.wait_for_failures();
        server.resume();
        assert_resumes(&load);
    }
    assert!(load.finish().await.assert_balanced().unknown() > 0);
}

async fn flushed_scripts_fail_no_call() {
    let server = RedisServer::start();
    let load = Load::start(connect(&server.url()).await);
    for _ in 0..repeats(10) {
        server.command::<()>(&["SCRIPT", "FLUSH"]);
        load.wait_for_progress();
    }
    load.finish()
        .await
        .assert_balanced()
        .assert_no_call_failed();
    assert!(server.info("errorstat_NOSCRIPT").is_some());
}

async fn restarts_keep_the_books() {
    let mut server = RedisServer::builder()
        .config("appendonly yes\nappendfsync always")
        .start();
    let load = Load::start(connect(&server.url()).await);
    for _ in 0..repeats(2) {
        server.stop();
        load.wait_for_failures();
        server.restart();
        assert_resumes(&load);
    }
    load.finish().await.assert_balanced();
}

async fn a_stalled_server_ends_a_call_by_its_deadline_then_fails_fast() {
    let server = RedisServer::start();
    let store = connect_with_timeout(&server.url(), SHORT).await;
    server.pause();
    let started = Instant::now();
    let error = tokio::time::timeout(PATIENCE, take(&store, "k", 10, 1))
        .await
        .unwrap()
        .unwrap_err();
    assert!(started.elapsed() >= SHORT);
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_mentions(&error, "did not answer within 300ms");

    // A slow machine may take more than one call to tell a stall from a slow reply.
    let mut at_once = None;
    while at_once.is_none() {
        assert!(started.elapsed() < PATIENCE, "calls still wait");
        store.get("k").await.unwrap_err();
        at_once = take(&store, "k", 10, 1).now_or_never();
    }
    assert!(!at_once.unwrap().unwrap_err().outcome_unknown());
}

async fn a_server_that_greets_but_runs_no_script_keeps_failing_fast() {
    let server = RedisServer::start();
    let store = connect_with_timeout(&server.url(), SHORT).await;
    server.command::<()>(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    until(async || {
        take(&store, "k", 10, 1).await.unwrap_err();
        take(&store, "k", 10, 1).now_or_never().is_some()
    })
    .await;
    wait_until("two attempts have been greeted", || {
        server
            .info("blocked_clients")
            .unwrap()
            .parse::<u32>()
            .unwrap()
            >= 2
    });
    assert!(take(&store, "k", 10, 1).now_or_never().unwrap().is_err());
    server.command::<()>(&["CLIENT", "UNPAUSE"]);
    eventually(|| take(&store, "k", 10, 1)).await;
}

async fn calls_that_gave_up_are_not_sent_later() {
    let (server, proxy) = proxied();
    let store = Arc::new(connect_with_timeout(&proxy.url(), SHORT).await);
    proxy.stall_replies();
    // Far more than go out before the first reply, so that most wait in the queue.
    let calls = (0..5000).map(|_| {
        let store = store.clone();
        async move { take(&store, "timed out", 1 << 40, 1).await.unwrap_err() }
    });
    let errors = together(calls).await;
    let sent = errors
        .iter()
        .filter(|error| error.outcome_unknown())
        .count();
    assert!(sent < 2500, "{sent} were sent");
    proxy.resume();
    assert!(usage(&store, "timed out").await <= sent as u64);

    let store = Arc::new(connect(&server.url()).await);
    let dropper = store.clone();
    let dropped = together([async move { take(&dropper, "dropped", 10, 1).now_or_never() }]).await;
    assert!(dropped[0].is_none());
    assert_eq!(usage(&store, "dropped").await, 0);
}

async fn the_queue_is_bounded() {
    let server = RedisServer::start();
    let store = connect(&server.url()).await;
    server.pause();
    let flood = async move {
        (0..100_000)
            .find_map(|_| store.get("k").now_or_never())
            .expect("a call is refused")
    };
    let error = together([flood]).await.remove(0).unwrap_err();
    assert_mentions(&error, "65536 calls are already waiting");
    assert!(!error.outcome_unknown());
}

async fn the_size_of_the_queue_is_bounded() {
    let server = RedisServer::start();
    let store = connect(&server.url()).await;
    server.pause();
    let flood = async move {
        let ops: Vec<_> = (0..128).map(|_| Op::Get { key: "k" }).collect();
        let list = List::new(&ops).unwrap();
        (0..2100)
            .find_map(|_| store.apply(list).now_or_never())
            .expect("a call is refused")
    };
    let error = together([flood]).await.remove(0).unwrap_err();
    assert_mentions(&error, "2048 calls are already waiting");
}

async fn a_connection_cut_while_idle_costs_no_call() {
    let (_server, proxy) = proxied();
    let store = connect(&proxy.url()).await;
    proxy.cut_connections();
    wait_until("it reconnects", || proxy.connections_accepted() == 2);
    assert_eq!(take(&store, "k", 10, 1).await.unwrap(), Some(9));
}

async fn running_out_of_memory_keeps_the_books() {
    let server = RedisServer::start();
    let load = Load::start(connect(&server.url()).await);
    for _ in 0..repeats(2) {
        server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
        load.wait_for_failures();
        let error = load
            .store()
            .incr_with_ttl("new", 1, HOUR)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Full);
        server.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
        assert_resumes(&load);
    }
    assert_eq!(load.finish().await.assert_balanced().unknown(), 0);
}

async fn a_primary_that_turns_replica_is_refused_until_it_is_back() {
    let (server, silent) = (RedisServer::start(), RedisServer::start());
    silent.pause();
    let load = Load::start(connect(&server.url()).await);
    server.command::<()>(&["REPLICAOF", "127.0.0.1", &silent.port().to_string()]);
    load.wait_for_failures();
    // Not even reads, which a replica would answer from stale data.
    let refused = eventually(|| async {
        match load.store().get("k").await {
            Err(error) if !error.message().contains("is a read-only replica") => Err(error),
            other => Ok(other),
        }
    });
    assert_eq!(refused.await.unwrap_err().kind(), ErrorKind::Unavailable);
    server.command::<()>(&["REPLICAOF", "NO", "ONE"]);
    assert_resumes(&load);
    assert_eq!(load.finish().await.assert_balanced().unknown(), 0);
}

async fn closing_finishes_the_calls_under_way() {
    let server = RedisServer::start();
    let store = connect(&server.url()).await;
    let (taken, closed) = tokio::join!(biased; take(&store, "k", 10, 1), store.close());
    assert_eq!((taken.unwrap(), closed.unwrap()), (Some(9), ()));
    assert_mentions(&store.get("k").await.unwrap_err(), "closed");
    assert_eq!(script_calls(&server), 1);
    wait_until("only the test's own connection is left", || {
        server.info("connected_clients").as_deref() == Some("1")
    });
}
