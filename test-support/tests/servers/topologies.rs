use counterstore_test_support::{RedisCluster, RedisSentinel, RedisServer, wait_until};

fn has_key(server: &RedisServer) -> bool {
    server.command::<usize>(&["DBSIZE"]) == 1
}

pub(crate) fn a_cluster_moves_slots_and_promotes_replicas() {
    let mut cluster = RedisCluster::start_from(RedisServer::builder().password("secret"), true);
    let slot = cluster.slot_of("key");
    let source = cluster.owner_of(slot);
    let target = (source + 1) % 3;
    cluster.nodes()[source].command::<()>(&["SET", "key", "1"]);

    cluster.begin_migration(slot, target);
    let missing = cluster.nodes()[source].try_command::<()>(&["GET", "{key}.other"]);
    assert_eq!(missing.unwrap_err().code(), Some("ASK"));
    cluster.finish_migration(slot, target);
    assert_eq!(cluster.owner_of(slot), target);

    let replica = cluster.fail_over(slot);
    assert_eq!(cluster.nodes()[replica].command::<i64>(&["GET", "key"]), 1);

    wait_until("the old primary follows the new", || {
        let link = cluster.nodes()[target].info("master_link_status");
        link.as_deref() == Some("up")
    });
    cluster.node_mut(replica).stop();
    assert_eq!(cluster.fail_over(slot), target);
    assert!(has_key(&cluster.nodes()[target]));
}

pub(crate) fn a_sentinel_promotes_the_replica() {
    let servers = RedisServer::builder().password("secret");
    let mut group = RedisSentinel::start_from(servers, RedisServer::builder().password("other"));
    let replica = group.replica().port();
    group.primary().command::<()>(&["SET", "key", "1"]);
    wait_until("the key is copied", || has_key(group.replica()));

    group.primary_mut().stop();
    group.fail_over();

    assert_eq!(group.primary().port(), replica);
    assert_eq!(group.primary().command::<i64>(&["INCR", "key"]), 2);
}
