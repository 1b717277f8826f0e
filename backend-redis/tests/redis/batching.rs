//! Calls that wait together share a script call, and each still gets its own answer.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::{
    Charge, CounterStore, ErrorKind, List, Meter, Op, OperationId, Record, Result, Value,
};
use counterstore_redis::RedisStore;
use counterstore_test_support::{RedisServer, why_no_redis};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;

use crate::support::{HOUR, calls_of, charge, connect, script_calls, take, together, usage};

trials![why_no_redis();
    a_lone_call_is_one_round_trip_from_the_first,
    a_hot_meter_is_touched_once_for_all_its_callers,
    a_hot_counter_is_touched_once_for_all_its_callers,
    a_meter_that_many_lists_share_is_touched_once,
    a_large_hash_is_written_in_few_commands,
    a_steady_crowd_travels_in_halves,
    one_script_call_is_bounded,
    a_full_round_with_nothing_in_common_fits_one_script_call,
    the_reply_of_one_script_call_is_bounded,
    a_batch_over_large_values_reads_few_of_them_in_one_call,
    different_costs_on_one_meter_each_count,
    a_window_that_restarts_within_a_batch_forgets_its_count,
    one_bad_key_fails_no_neighbour,
    a_full_server_fails_only_the_calls_that_need_room,
    a_full_server_changes_no_running_counter,
    a_full_server_answers_a_change_of_nothing,
    a_forbidden_key_fails_no_neighbour,
    a_batch_that_is_stopped_midway_is_not_sent_again,
];

async fn start() -> (RedisServer, Arc<RedisStore>) {
    let server = RedisServer::start();
    let store = Arc::new(connect(&server.url()).await);
    (server, store)
}

type Call = BoxFuture<'static, Result<Option<u64>, ErrorKind>>;

fn taking(store: &Arc<RedisStore>, key: impl Into<String>, limit: u64, cost: u64) -> Call {
    let (store, key) = (store.clone(), key.into());
    async move {
        take(&store, &key, limit, cost)
            .await
            .map_err(|error| error.kind())
    }
    .boxed()
}

fn adding(store: &Arc<RedisStore>, key: &'static str) -> Call {
    let store = store.clone();
    async move {
        let counter = store.incr_with_ttl(key, 1, HOUR).await;
        Ok(Some(counter.map_err(|error| error.kind())?.value as u64))
    }
    .boxed()
}

async fn a_lone_call_is_one_round_trip_from_the_first() {
    let (server, store) = start().await;
    for _ in 0..3 {
        take(&store, "meter", 10, 1).await.unwrap();
        store.hash_incr("hash", "field", 1, HOUR).await.unwrap();
    }
    assert_eq!(
        (calls_of(&server, "eval"), calls_of(&server, "evalsha")),
        (2, 4)
    );
}

async fn a_hot_meter_is_touched_once_for_all_its_callers() {
    let (server, store) = start().await;
    let answers = together((0..100).map(|_| taking(&store, "hot", 60, 1))).await;
    let expected: Vec<_> = (1..=100).map(|nth| Ok(60_u64.checked_sub(nth))).collect();
    assert_eq!(answers, expected);
    assert_eq!((script_calls(&server), calls_of(&server, "set")), (1, 1));
    assert_eq!(usage(&store, "hot").await, 60);
}

async fn a_hot_counter_is_touched_once_for_all_its_callers() {
    let (server, store) = start().await;
    let answers = together((0..100).map(|_| adding(&store, "hot"))).await;
    assert_eq!(
        answers,
        (1..=100).map(|nth| Ok(Some(nth))).collect::<Vec<_>>()
    );
    assert_eq!((script_calls(&server), calls_of(&server, "set")), (1, 1));
}

async fn a_meter_that_many_lists_share_is_touched_once() {
    let (server, store) = start().await;
    let calls = (0..60).map(|nth| {
        let (store, user) = (store.clone(), format!("user {}", nth / 2));
        async move {
            let ops = [charge("site", 20, 1), charge(&user, 1, 1)];
            let reply = store.apply(List::new(&ops).unwrap()).await;
            !reply.unwrap().refused()
        }
    });
    // Each user's second call is denied, and takes nothing from the site.
    let expected: Vec<_> = (0..60).map(|nth| nth < 40 && nth % 2 == 0).collect();
    assert_eq!(together(calls).await, expected);
    assert_eq!((script_calls(&server), calls_of(&server, "mget")), (1, 1));
    assert_eq!(
        (calls_of(&server, "set"), calls_of(&server, "setrange")),
        (21, 0)
    );
    assert_eq!(usage(&store, "site").await, 20);
    assert_eq!(usage(&store, "user 20").await, 0);
}

async fn a_large_hash_is_written_in_few_commands() {
    let (server, store) = start().await;
    for numbers in [0..3_000, 2_500..5_500] {
        let fields = numbers.map(|number: u32| (number.to_string(), vec![1]));
        let (value, expires_at) = (Value::Hash(fields.collect()), None);
        let (key, record, overwrite) = ("hash", &Record { value, expires_at }, true);
        let ops = [Op::Restore {
            key,
            record,
            overwrite,
        }];
        store.apply(List::new(&ops).unwrap()).await.unwrap();
        assert_eq!(store.get(key).await.unwrap().as_ref(), Some(record));
    }
    assert_eq!(
        (calls_of(&server, "hset"), calls_of(&server, "hdel")),
        (12, 3)
    );
}

async fn a_steady_crowd_travels_in_halves() {
    let (server, store) = start().await;
    let caller = |store: Arc<RedisStore>| async move {
        for _ in 0..50 {
            take(&store, "hot", 1 << 20, 1).await.unwrap();
        }
    };
    // Started on the only worker, so that the first round has them all.
    let crowd = async move {
        let callers: JoinSet<_> = (0..64).map(|_| caller(store.clone())).collect();
        callers.join_all().await;
        usage(&store, "hot").await
    };
    assert_eq!(tokio::spawn(crowd).await.unwrap(), 64 * 50);
    // All in one round each time would make 50.
    let calls = script_calls(&server);
    assert!(calls > 75, "{calls} script calls");
}

async fn one_script_call_is_bounded() {
    let (server, store) = start().await;
    let answers = together((0..1280).map(|key| taking(&store, key.to_string(), 5, 1))).await;
    assert!(answers.iter().all(|answer| *answer == Ok(Some(4))));
    assert_eq!(script_calls(&server), 5);
}

async fn a_full_round_with_nothing_in_common_fits_one_script_call() {
    let (server, store) = start().await;
    let calls = (1..=256).map(|nth| {
        let (store, key, id) = (store.clone(), format!("meter {nth}"), format!("id {nth}"));
        async move {
            let (ops, ttl) = ([charge(&key, nth, nth)], Duration::from_secs(60 + nth));
            let list = List::new(&ops).unwrap();
            let list = list.with_id(OperationId { key: &id, ttl }).unwrap();
            store.apply(list).await.unwrap().refused()
        }
    });
    assert_eq!(together(calls).await, [false; 256]);
    assert_eq!(script_calls(&server), 1);
    assert_eq!(server.command::<u64>(&["DBSIZE"]), 512);
}

async fn the_reply_of_one_script_call_is_bounded() {
    let (server, store) = start().await;
    let large = vec![7; 1 << 20];
    store.set_nx_ex("large", &large, HOUR).await.unwrap();
    let reading = || {
        let store = store.clone();
        async move { Ok(store.get("large").await.unwrap().map(|_| 0)) }.boxed()
    };
    let count = || adding(&store, "counter");
    let before = script_calls(&server);
    let calls = iter::repeat_with(reading).take(4).chain([count(), count()]);
    assert_eq!(
        together(calls).await,
        [0, 0, 0, 0, 1, 2].map(|number| Ok(Some(number)))
    );
    // The third read fills the reply, so the last three calls go by themselves.
    assert_eq!(script_calls(&server) - before, 4);
}

async fn a_batch_over_large_values_reads_few_of_them_in_one_call() {
    let (server, store) = start().await;
    let fill = "for key = 0, 63 do redis.call('SETRANGE', key, 2 ^ 20 - 1, 'x') end";
    server.command::<()>(&["EVAL", fill, "0"]);
    let answers = together((0..64).map(|key| taking(&store, key.to_string(), 5, 1))).await;
    assert_eq!(answers, [Err(ErrorKind::WrongType); 64]);
    // The first list's read is enough for one call, and each of the others reads only its own key.
    assert_eq!(calls_of(&server, "mget"), 64);
}

async fn different_costs_on_one_meter_each_count() {
    let (_server, store) = start().await;
    let answers = together((0..90).map(|nth| taking(&store, "hot", 1000, 1 + nth % 3))).await;
    assert_eq!(
        answers
            .into_iter()
            .map(|answer| answer.unwrap().unwrap())
            .min(),
        Some(820)
    );
    assert_eq!(usage(&store, "hot").await, 180);
}

async fn a_window_that_restarts_within_a_batch_forgets_its_count() {
    let (_server, store) = start().await;
    let restarting = |key, joined: bool| {
        let store = store.clone();
        async move {
            // To a shorter window, the hourly one starts in the future.
            let meter = Meter::FirstHit {
                limit: 100,
                period_ms: 600_000,
            };
            let shorter = Op::Charge(Charge {
                key,
                meter,
                cost: 7,
                nonce: 1,
                force: false,
            });
            let ops = [shorter, charge("other", 100, 1)];
            let list = List::new(if joined { &ops } else { &ops[..1] }).unwrap();
            assert!(!store.apply(list).await.unwrap().refused());
            Ok(None)
        }
        .boxed()
    };
    together(["alone", "joined"].map(|key| taking(&store, key, 100, 1))).await;
    together([
        taking(&store, "alone", 100, 1),
        taking(&store, "joined", 100, 1),
        restarting("alone", false),
        restarting("joined", true),
    ])
    .await;
    assert_eq!(usage(&store, "alone").await, 7);
    assert_eq!(usage(&store, "joined").await, 7);
}

async fn one_bad_key_fails_no_neighbour() {
    let (server, store) = start().await;
    server.command::<()>(&["SET", "text", "words"]);
    server.command::<()>(&["RPUSH", "list", "item"]);
    let answers = together([
        taking(&store, "meter", 5, 1),
        taking(&store, "text", 5, 1),
        taking(&store, "list", 5, 1),
        taking(&store, "list", 5, 0),
        taking(&store, "meter", 5, 1),
        adding(&store, "counter"),
        adding(&store, "text"),
        adding(&store, "counter"),
    ]);
    let (wrong, no_counter) = (Err(ErrorKind::WrongType), Err(ErrorKind::NotACounter));
    let ok = |number| Ok(Some(number));
    assert_eq!(
        answers.await,
        [ok(4), wrong, wrong, wrong, ok(3), ok(1), no_counter, ok(2)]
    );
    assert_eq!(
        server.command::<Vec<String>>(&["LRANGE", "list", "0", "-1"]),
        ["item"]
    );
}

async fn a_full_server_fails_only_the_calls_that_need_room() {
    let (server, store) = start().await;
    take(&store, "spent", 1, 1).await.unwrap();
    store.incr_with_ttl("old", 1, HOUR).await.unwrap();
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let deleter = store.clone();
    let deleting = async move { Ok(Some(deleter.delete("old").await.unwrap().into())) };
    // A delete that ran first would let the same script write past the limit.
    let answers = together([
        deleting.boxed(),
        adding(&store, "new counter"),
        taking(&store, "spent", 1, 1),
        taking(&store, "new meter", 1, 1),
    ]);
    let full = Err(ErrorKind::Full);
    assert_eq!(answers.await, [Ok(Some(1)), full, Ok(None), full]);
    assert_eq!(store.list("").await.unwrap(), ["spent"]);
}

async fn a_full_server_changes_no_running_counter() {
    let (server, store) = start().await;
    together([adding(&store, "a"), adding(&store, "b")]).await;
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let answers = together([adding(&store, "a"), adding(&store, "b")]).await;
    assert_eq!(answers, [Err(ErrorKind::Full); 2]);
    assert_eq!(server.command::<Vec<u64>>(&["MGET", "a", "b"]), [1, 1]);
}

async fn a_full_server_answers_a_change_of_nothing() {
    let (server, store) = start().await;
    store.incr_with_ttl("n", 5, HOUR).await.unwrap();
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(store.incr_with_ttl("n", 0, HOUR).await.unwrap().value, 5);
    assert_eq!(
        store.check_and_decrement("n", 0).await.unwrap(),
        counterstore_core::Decrement::Taken { left: 5 }
    );
}

async fn a_forbidden_key_fails_no_neighbour() {
    let server = RedisServer::builder()
        .config("user app on >secret ~mine:* +@all")
        .start();
    let store = Arc::new(connect(&format!("redis://app:secret@{}", server.address())).await);
    let answers = together([adding(&store, "theirs:k"), adding(&store, "mine:k")]).await;
    assert_eq!(answers, [Err(ErrorKind::Unavailable), Ok(Some(1))]);
}

async fn a_batch_that_is_stopped_midway_is_not_sent_again() {
    let server = RedisServer::builder()
        .config("user app on >secret ~* +@all -hset")
        .start();
    let store = Arc::new(connect(&format!("redis://app:secret@{}", server.address())).await);
    let other = store.clone();
    let errors = together([
        async move { store.incr_with_ttl("n", 1, HOUR).await.unwrap_err() }.boxed(),
        async move { other.hash_incr("h", "f", 1, HOUR).await.unwrap_err() }.boxed(),
    ]);
    assert!(errors.await.iter().all(|error| error.outcome_unknown()));
    assert_eq!(server.command::<u64>(&["GET", "n"]), 1);
}
