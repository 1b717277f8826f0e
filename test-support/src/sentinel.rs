//! A primary and a replica, watched by a Sentinel.

use std::collections::HashMap;

use crate::server::{RedisServer, RedisServerBuilder};
use crate::wait::wait_until;

/// Two servers and one Sentinel. Server 0 starts as the primary.
///
/// The Sentinel promotes the replica only when told to, so that a slow machine never causes a
/// failover. `SENTINEL SET` can shorten its `down-after-milliseconds`.
#[derive(Debug)]
pub struct RedisSentinel {
    sentinel: RedisServer,
    servers: [RedisServer; 2],
}

impl RedisSentinel {
    /// The name under which the Sentinel knows the primary.
    pub const SERVICE: &str = "counters";

    /// Starts all three, and returns once the replica could be promoted.
    pub fn start() -> Self {
        Self::start_from(RedisServer::builder(), RedisServer::builder())
    }

    /// Likewise, with these settings for the two servers and for the Sentinel.
    pub fn start_from(servers: RedisServerBuilder, mut sentinel: RedisServerBuilder) -> Self {
        let primary = servers.start();
        let (service, port) = (Self::SERVICE, primary.port());
        let replica = (servers.config(format!("replicaof 127.0.0.1 {port}"))).start();
        // A Sentinel looks for replicas when it starts, and then only every ten seconds.
        replica.wait_until_replicating();

        sentinel.is_sentinel = true;
        sentinel = sentinel
            .config(format!("sentinel monitor {service} 127.0.0.1 {port} 1"))
            .config(format!("sentinel down-after-milliseconds {service} 60000"));
        if let Some(password) = primary.password() {
            sentinel = sentinel.config(format!("sentinel auth-pass {service} {password:?}"));
        }
        let group = Self {
            sentinel: sentinel.start(),
            servers: [primary, replica],
        };
        wait_until("the Sentinel knows the replica", || group.knows_replica());
        group
    }

    /// The Sentinel itself.
    pub fn sentinel(&self) -> &RedisServer {
        &self.sentinel
    }

    /// The Sentinel, to stop or restart it.
    pub fn sentinel_mut(&mut self) -> &mut RedisServer {
        &mut self.sentinel
    }

    /// The server that the Sentinel now names as the primary.
    pub fn primary(&self) -> &RedisServer {
        &self.servers[self.primary_index()]
    }

    /// The primary, to stop or restart it.
    pub fn primary_mut(&mut self) -> &mut RedisServer {
        &mut self.servers[self.primary_index()]
    }

    /// The other server. For some seconds after a failover it still takes itself for the primary.
    pub fn replica(&self) -> &RedisServer {
        &self.servers[1 - self.primary_index()]
    }

    /// Promotes the replica, and returns once the Sentinel has announced `+switch-master`.
    pub fn fail_over(&self) {
        let old = self.primary_index();
        wait_until("the Sentinel agrees to fail over", || {
            let order = ["SENTINEL", "FAILOVER", Self::SERVICE];
            self.sentinel.try_command::<()>(&order).is_ok()
        });
        wait_until("the replica is promoted", || self.primary_index() != old);
    }

    fn primary_index(&self) -> usize {
        let primary: HashMap<String, String> =
            (self.sentinel).command(&["SENTINEL", "MASTER", Self::SERVICE]);
        usize::from(primary["port"] != self.servers[0].port().to_string())
    }

    fn knows_replica(&self) -> bool {
        let replicas: Vec<HashMap<String, String>> =
            (self.sentinel).command(&["SENTINEL", "REPLICAS", Self::SERVICE]);
        (replicas.iter()).any(|replica| replica["master-link-status"] == "ok")
    }
}
