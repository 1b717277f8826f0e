//! Finding and following the primary.

use std::time::Duration;

use counterstore_core::{CounterStore, ErrorKind};
use counterstore_redis::RedisStore;
use counterstore_test_support::{
    Certificates, RedisSentinel, RedisServer, soak, wait_until, why_no_redis,
};

use crate::fixtures::tls_options;
use crate::load::Load;
use crate::support::{HOUR, assert_mentions, connect, refusal, script_calls, take};

trials![why_no_redis();
    a_failover_is_followed_while_the_old_primary_still_takes_writes,
    a_killed_primary_is_replaced,
    a_sentinel_that_missed_the_failover_is_outvoted,
    a_sentinel_that_answers_and_then_dies_causes_no_panic,
    sentinels_take_tls_and_a_login_of_their_own,
];

fn url(group: &RedisSentinel) -> String {
    format!(
        "redis+sentinel://{}/{}",
        group.sentinel().address(),
        RedisSentinel::SERVICE
    )
}

async fn a_failover_is_followed_while_the_old_primary_still_takes_writes() {
    let group = RedisSentinel::start();
    let load = Load::start(connect(&url(&group)).await);
    // Or the Sentinel would demote it in the end, and the client would learn of it that way.
    group
        .primary()
        .command::<()>(&["ACL", "SETUSER", "default", "-replicaof", "-slaveof"]);
    group.fail_over();
    let (old, new) = (group.replica(), group.primary());
    let counted = || new.command::<u64>(&["DBSIZE"]);
    let before = counted();
    wait_until("writes reach the new primary", || counted() > before);
    load.wait_for_progress();

    let calls = script_calls(old);
    let lost = load.finish().await.assert_nothing_extra().lost();
    assert_eq!(old.info("role").as_deref(), Some("master"));
    assert_eq!(script_calls(old), calls);
    if soak() {
        println!("a forced Sentinel failover lost {lost} acknowledged writes");
    }
}

async fn a_killed_primary_is_replaced() {
    let mut group = RedisSentinel::start();
    let load = Load::start(connect(&url(&group)).await);
    // Without its sentinel, the store keeps to the primary that it knows.
    group.sentinel_mut().stop();
    load.wait_for_progress();
    group.sentinel_mut().restart();
    wait_until("the Sentinel has heard from the replica", || {
        let replicas: Vec<Vec<String>> =
            group
                .sentinel()
                .command(&["SENTINEL", "REPLICAS", RedisSentinel::SERVICE]);
        replicas
            .concat()
            .windows(2)
            .any(|pair| pair == ["master-link-status", "ok"])
    });

    group.primary_mut().stop();
    load.wait_for_failures();
    group.fail_over();
    let lost = load.finish().await.assert_nothing_extra().lost();
    if soak() {
        println!("a killed Sentinel primary lost {lost} acknowledged writes");
    }
}

async fn a_sentinel_that_missed_the_failover_is_outvoted() {
    // The second group stands for a sentinel that is cut off with an old primary.
    let (mut current, stale, mut gone) = (
        RedisSentinel::start(),
        RedisSentinel::start(),
        RedisServer::start(),
    );
    gone.stop();
    current.fail_over();
    let sentinels =
        [stale.sentinel(), &gone, current.sentinel()].map(|one| one.address().to_string());
    let url = format!(
        "redis+sentinel://{}/{}",
        sentinels.join(","),
        RedisSentinel::SERVICE
    );
    let store = connect(&url).await;
    store.incr_with_ttl("k", 1, HOUR).await.unwrap();
    assert!(current.primary().command::<bool>(&["EXISTS", "k"]));

    // Nor does it win by being the last one left.
    current.sentinel_mut().stop();
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(store.incr_with_ttl("k", 1, HOUR).await.unwrap().value, 2);
}

async fn a_sentinel_that_answers_and_then_dies_causes_no_panic() {
    let (silent, mut group) = (RedisServer::start(), RedisSentinel::start());
    silent.pause();
    let url = url(&group).replace("://", &format!("://{},", silent.address()));
    let connecting = tokio::spawn(RedisStore::builder(&url).unwrap().connect());
    // The store has heard from one, and gives the other a second.
    tokio::time::sleep(Duration::from_millis(400)).await;
    group.sentinel_mut().stop();
    // A slow machine may have heard from neither.
    if let Err(error) = connecting.await.expect("connecting does not panic") {
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }
}

async fn sentinels_take_tls_and_a_login_of_their_own() {
    let certificates = Certificates::generate();
    let secure = RedisServer::builder().mutual_tls(&certificates);
    let group =
        RedisSentinel::start_from(secure.clone().password("data"), secure.password("watch"));
    let (sentinel, options) = (group.sentinel().address(), tls_options(&certificates));
    let url = |name: &str, more: &str| {
        format!("rediss+sentinel://:data@{sentinel}/{name}?{options}{more}")
    };

    let user = "ACL SETUSER app on >pw resetchannels &+switch-master &+promoted-slave +subscribe \
                +sentinel|master +sentinel|get-master-addr-by-name";
    group
        .sentinel()
        .command::<()>(&user.split(' ').collect::<Vec<_>>());
    let login = "&sentinel_username=app&sentinel_password=pw";
    let store = connect(&url(RedisSentinel::SERVICE, login)).await;
    assert_eq!(take(&store, "k", 5, 1).await.unwrap(), Some(4));
    assert_mentions(&refusal(&url(RedisSentinel::SERVICE, "")).await, "NOAUTH");
    let error = refusal(&url("other", "&sentinel_password=watch")).await;
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_mentions(&error, "knows no primary named \"other\"");
    assert_mentions(
        &refusal(&format!("rediss://:watch@{sentinel}?{options}")).await,
        "use redis+sentinel://",
    );

    drop(store);
    wait_until("the store's connections are gone", || {
        group.sentinel().info("connected_clients").as_deref() == Some("1")
    });
}
