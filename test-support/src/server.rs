//! One Redis server.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;

use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::clock::FrozenClock;
use crate::environment::server_binary;
use crate::port::Port;
use crate::process::Process;
use crate::wait::{PATIENCE, wait_until};

const BASE_CONFIG: &str = r#"
bind 127.0.0.1
save ""
repl-diskless-sync-delay 0
repl-ping-replica-period 1
"#;

/// How a [`RedisServer`] starts.
#[derive(Clone, Debug, Default)]
pub struct RedisServerBuilder {
    config: Vec<String>,
    password: Option<String>,
    frozen_at: Option<i64>,
    pub(crate) speaks_tls: bool,
    pub(crate) is_sentinel: bool,
}

impl RedisServerBuilder {
    /// Adds a line to the configuration file, such as `maxmemory 2mb`.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    /// Requires a password. Replicas and [`RedisServer::command`] give it; no URL holds it.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.to_owned());
        self
    }

    /// Stops the server's wall clock at `now` (Unix milliseconds) until [`RedisServer::set_time`].
    ///
    /// Ask [`why_no_frozen_clock`](crate::why_no_frozen_clock) first. Cluster and Sentinel need
    /// a clock that runs.
    pub fn frozen_at(mut self, now: i64) -> Self {
        self.frozen_at = Some(now);
        // Those threads sleep until a time on the real clock, worked out from the frozen one.
        self.config("jemalloc-bg-thread no")
    }

    /// Starts the server, and returns once it answers.
    pub fn start(&self) -> RedisServer {
        let directory = TempDir::with_prefix("redis-").expect("a directory can be created");
        let mut server = RedisServer {
            process: None,
            clock: (self.frozen_at).map(|now| FrozenClock::create(directory.path(), now)),
            settings: self.clone(),
            port: Port::reserve(),
            directory,
        };
        fs::write(server.file("redis.conf"), server.config_text())
            .expect("the configuration can be written");
        server.restart();
        server
    }
}

/// A running `redis-server`: the one `COUNTERSTORE_REDIS_SERVER` names, else the one on `PATH`.
///
/// It listens on a loopback port and on a Unix socket, and saves nothing unless configured to.
#[derive(Debug)]
pub struct RedisServer {
    // First, so that the server is gone before its port and directory are.
    process: Option<Process>,
    clock: Option<FrozenClock>,
    settings: RedisServerBuilder,
    port: Port,
    directory: TempDir,
}

impl RedisServer {
    /// Starts a server with the default settings.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Settings for a server that needs others.
    pub fn builder() -> RedisServerBuilder {
        RedisServerBuilder::default()
    }

    /// The TCP port, which stays reserved while the server is stopped.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    /// `redis://127.0.0.1:PORT`, or `rediss://` for a server that speaks TLS.
    pub fn url(&self) -> String {
        let secure = if self.settings.speaks_tls { "s" } else { "" };
        format!("redis{secure}://{}", self.address())
    }

    /// The path of the Unix socket.
    pub fn unix_socket(&self) -> PathBuf {
        self.file("redis.sock")
    }

    /// The id of the server's process.
    pub fn process_id(&self) -> u32 {
        self.running().id()
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.file("redis.log")).expect("the log can be read")
    }

    /// Sends one command on a connection of its own, and panics if it fails.
    #[track_caller]
    pub fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        match self.try_command(words) {
            Ok(reply) => reply,
            Err(error) => panic!("{words:?} failed on {}: {error}", self.address()),
        }
    }

    /// Sends one command on a connection of its own.
    pub fn try_command<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(words).query(&mut self.connect()?)
    }

    /// A blocking connection over the Unix socket, already authenticated.
    pub fn connect(&self) -> RedisResult<Connection> {
        let url = format!("redis+unix://{}", self.unix_socket().display());
        let mut connection = redis::Client::open(url)?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        if let Some(password) = &self.settings.password {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// One field of `INFO`, such as `role` or `cmdstat_evalsha`.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.command(&["INFO", "all"]);
        info.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .map(str::to_owned)
    }

    /// The server's `TIME`, in Unix milliseconds.
    pub fn time(&self) -> i64 {
        let (seconds, micros): (i64, i64) = self.command(&["TIME"]);
        seconds * 1000 + micros / 1000
    }

    /// Moves a frozen clock either way, and returns once the server agrees.
    ///
    /// A step back does not bring back a key that the server has already removed.
    pub fn set_time(&self, now: i64) {
        let clock = self.clock.as_ref().expect("the server's clock is frozen");
        clock.set(now);
        wait_until("the server sees the new time", || self.time() == now);
    }

    /// Kills the server, as a crash would.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Kills the server if it runs, and starts it again on the same port, files and clock.
    pub fn restart(&mut self) {
        self.stop();
        let mut process = self.spawn();
        wait_until("the server answers", || {
            if process.has_exited() {
                // A child that another thread is starting holds, for a moment, a copy of the
                // socket with which the port was found to be free.
                let log = self.log();
                assert!(log.contains("already in use"), "the server exited:\n{log}");
                process = self.spawn();
            }
            self.try_command::<()>(&["PING"]).is_ok()
        });
        self.process = Some(process);
    }

    /// Suspends the process: connections are still accepted, and nothing is answered.
    pub fn pause(&self) {
        self.running().pause();
    }

    /// Lets a paused server go on.
    pub fn resume(&self) {
        self.running().resume();
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.settings.password.as_deref()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub(crate) fn wait_until_replicating(&self) {
        wait_until("the replica has its primary's data", || {
            self.info("master_link_status").as_deref() == Some("up")
        });
    }

    fn running(&self) -> &Process {
        self.process.as_ref().expect("the server is running")
    }

    fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn config_text(&self) -> String {
        let mut lines = vec![
            BASE_CONFIG.to_owned(),
            format!("unixsocket {:?}", self.unix_socket()),
            match self.settings.speaks_tls {
                true => format!("port 0\ntls-port {}", self.port()),
                false => format!("port {}", self.port()),
            },
        ];
        if let Some(password) = &self.settings.password {
            lines.push(format!("requirepass {password:?}\nmasterauth {password:?}"));
        }
        lines.extend_from_slice(&self.settings.config);
        lines.join("\n") + "\n"
    }

    fn spawn(&self) -> Process {
        let log = File::create(self.file("redis.log")).expect("the log can be created");
        let mut command = Command::new(server_binary());
        command
            .arg(self.file("redis.conf"))
            .args(self.settings.is_sentinel.then_some("--sentinel"))
            .current_dir(self.directory.path())
            .stderr(log.try_clone().expect("the log can be shared"))
            .stdout(log);
        if let Some(clock) = &self.clock {
            clock.preload_into(&mut command);
        }
        Process::spawn(&mut command, self.directory.path())
    }
}
