//! Everything that is timed, and how each is started.

mod by_hand;
mod governor;
mod layers;
mod limitador;
mod ours;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use counterstore_test_support::{RedisServer, why_no_redis};
use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::load::Entrant;

/// The period of every limit: so long that nothing expires or refills while it is measured.
const PERIOD: Duration = Duration::from_secs(24 * 3600);

const SHARDED: &str = "memory://?engine=sharded";

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub enum Contender {
    Redis,
    Moka,
    ShardedSync,
    ShardedDyn,
    Sled,
    SledPeriodic,
    Layer,
    Evalsha,
    Append,
    Governor,
    GovernorTuned,
    LimitadorMemory,
    LimitadorTuned,
    LimitadorDisk,
    LimitadorRedis,
    TowerGovernor,
    NoLayer,
}

/// An empty limiter, with a directory and perhaps a server of its own.
pub struct Started {
    pub entrant: Box<dyn Entrant>,
    _directory: TempDir,
    _server: Option<RedisServer>,
}

impl Contender {
    pub fn label(self) -> &'static str {
        match self {
            Self::Redis
            | Self::Moka
            | Self::ShardedSync
            | Self::ShardedDyn
            | Self::Sled
            | Self::SledPeriodic
            | Self::Layer => "counterstore",
            Self::Evalsha => "hand-written EVALSHA",
            Self::Append => "append and fdatasync",
            Self::Governor => "governor",
            Self::GovernorTuned => "governor, tuned",
            Self::LimitadorMemory | Self::LimitadorRedis => "limitador",
            Self::LimitadorTuned => "limitador, tuned",
            Self::LimitadorDisk => "limitador (does not sync)",
            Self::TowerGovernor => "tower_governor",
            Self::NoLayer => "no layer",
        }
    }

    /// Whether it ever refuses a call.
    pub fn limits(self) -> bool {
        !matches!(self, Self::Append | Self::NoLayer)
    }

    /// Starts it with `limit` calls for each subject, and its files under `scratch`.
    pub fn start(self, limit: u32, scratch: &Path) -> Result<Started> {
        let directory = TempDir::new_in(scratch)?;
        let mut server = None;
        let redis_url = || match why_no_redis() {
            Some(reason) => bail!(reason),
            None => Ok(server.insert(RedisServer::start()).url()),
        };
        let opening = self.open(limit, directory.path(), redis_url);
        Ok(Started {
            entrant: Handle::current().block_on(opening)?,
            _directory: directory,
            _server: server,
        })
    }

    async fn open(
        self,
        limit: u32,
        directory: &Path,
        redis_url: impl FnOnce() -> Result<String>,
    ) -> Result<Box<dyn Entrant>> {
        let (window, bucket) = (ours::window(limit), ours::bucket(limit));
        let sled = |options| format!("sled://{}{options}", directory.display());
        Ok(match self {
            Self::Redis => Box::new(ours::limiter(&redis_url()?, &window).await?),
            Self::Moka => Box::new(ours::limiter("memory://", &window).await?),
            Self::ShardedSync => {
                Box::new(ours::Synchronous(ours::limiter(SHARDED, &bucket).await?))
            }
            Self::ShardedDyn => Box::new(ours::limiter(SHARDED, &bucket).await?),
            Self::Sled => Box::new(ours::limiter(&sled(""), &window).await?),
            Self::SledPeriodic => {
                Box::new(ours::limiter(&sled("?durability=periodic"), &window).await?)
            }
            Self::Layer => Box::new(layers::ours(counterstore::open(SHARDED).await?, &bucket)?),
            Self::Evalsha => Box::new(by_hand::Evalsha::connect(&redis_url()?, limit).await?),
            Self::Append => Box::new(by_hand::Append::create(directory)?),
            Self::Governor => Box::new(governor::documented(limit)),
            Self::GovernorTuned => Box::new(governor::tuned(limit)?),
            Self::LimitadorMemory => Box::new(limitador::memory(limit)?),
            Self::LimitadorTuned => Box::new(limitador::memory_tuned(limit)?),
            Self::LimitadorDisk => Box::new(limitador::disk(directory, limit)?),
            Self::LimitadorRedis => Box::new(limitador::redis(&redis_url()?, limit).await?),
            Self::TowerGovernor => Box::new(layers::tower_governor(limit)?),
            Self::NoLayer => Box::new(layers::none()),
        })
    }
}
