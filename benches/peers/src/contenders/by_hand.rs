//! What one would write with no library: the floor for Redis, and for a durable write.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo, Script};

use super::PERIOD;
use crate::load::Caller;

/// One EVALSHA for each call, on one multiplexed connection with TCP_NODELAY.
#[derive(Clone)]
pub struct Evalsha {
    connection: MultiplexedConnection,
    script_hash: String,
    limit: u32,
}

impl Evalsha {
    pub async fn connect(url: &str, limit: u32) -> Result<Self> {
        let no_delay = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(no_delay))?;
        let mut connection = client.get_multiplexed_async_connection().await?;
        connection.set_response_timeout(std::time::Duration::from_secs(60));
        let script = Script::new(include_str!("window.lua"));
        Ok(Self {
            script_hash: script.load_async(&mut connection).await?,
            connection,
            limit,
        })
    }
}

impl Caller for Evalsha {
    async fn take(&mut self, subject: &String) -> bool {
        let mut command = redis::cmd("EVALSHA");
        let key = format!("api:{subject}");
        command.arg((&self.script_hash, 1, key, PERIOD.as_millis() as u64));
        let reply = command.query_async(&mut self.connection).await;
        let (calls, _reset_in): (u32, i64) = black_box(reply.expect("Redis answers"));
        calls <= self.limit
    }
}

/// Appends the subject to a file, and waits for the disk. It limits nothing.
#[derive(Clone)]
pub struct Append(Arc<File>);

impl Append {
    pub fn create(directory: &Path) -> Result<Self> {
        let mut options = File::options();
        let file = options
            .append(true)
            .create(true)
            .open(directory.join("log"))?;
        Ok(Self(Arc::new(file)))
    }
}

impl Caller for Append {
    async fn take(&mut self, subject: &String) -> bool {
        let written = (&*self.0).write_all(subject.as_bytes());
        written
            .and_then(|()| self.0.sync_data())
            .expect("the disk works");
        true
    }
}
