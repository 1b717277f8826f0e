//! The stores that are timed, each with its default settings.

use counterstore::{Result, Store};
use counterstore_test_support::{RedisServer, why_no_redis};
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub(crate) enum Backend {
    Moka,
    Sharded,
    Sled,
    Redis,
}

/// An empty store, with the directory or the server that it needs.
pub(crate) struct Opened {
    pub(crate) store: Store,
    _directory: Option<TempDir>,
    _server: Option<RedisServer>,
}

impl Backend {
    pub(crate) fn available() -> Vec<Self> {
        let mut backends = vec![Self::Moka, Self::Sharded, Self::Sled];
        match why_no_redis() {
            Some(reason) => eprintln!("skipping Redis: {reason}"),
            None => backends.push(Self::Redis),
        }
        backends
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Moka => "moka",
            Self::Sharded => "sharded",
            Self::Sled => "sled",
            Self::Redis => "redis",
        }
    }

    pub(crate) async fn open(self) -> Result<Opened> {
        let (mut directory, mut server) = (None, None);
        let url = match self {
            Self::Moka => "memory://".to_owned(),
            Self::Sharded => "memory://?engine=sharded".to_owned(),
            Self::Sled => {
                // The system's temporary directory may be in memory, where a sync costs nothing.
                let on_disk = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a directory");
                format!("sled://{}", directory.insert(on_disk).path().display())
            }
            Self::Redis => format!("{}?timeout=60s", server.insert(RedisServer::start()).url()),
        };
        Ok(Opened {
            store: counterstore::open(&url).await?,
            _directory: directory,
            _server: server,
        })
    }
}
