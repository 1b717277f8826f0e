//! The options of a store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::{Clock, Result, SystemClock};

use crate::{SledStore, threads};

/// When a write reaches the disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// Before it is acknowledged, and before any other reply reveals it. All callers who are
    /// waiting share one sync.
    #[default]
    Commit,
    /// In the background, starting within 100 ms. A crash loses the newest lists, each as a
    /// whole. Closing or dropping the store loses nothing.
    Periodic,
}

/// Opens a [`SledStore`]. Made by [`SledStore::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SledBuilder {
    pub(crate) path: PathBuf,
    pub(crate) durability: Durability,
    pub(crate) lock_timeout: Duration,
    pub(crate) clock: Arc<dyn Clock>,
}

impl SledBuilder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            durability: Durability::default(),
            lock_timeout: Duration::from_secs(30),
            clock: Arc::new(SystemClock),
        }
    }

    /// Sets when writes reach the disk. The default is [`Durability::Commit`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Sets how long to wait while another store has the directory open. The default is 30 s.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self {
            lock_timeout,
            ..self
        }
    }

    /// Replaces the system's clock, for tests.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Opens the store, creating it if the directory is missing or empty.
    ///
    /// # Errors
    ///
    /// - `InvalidInput` if the path holds something other than a store.
    /// - `Corrupt` if the store is damaged, or in a newer format.
    /// - `Unavailable` if it is still in use after the lock timeout, or cannot be read or written.
    /// - `Full` if the disk is.
    pub async fn open(self) -> Result<SledStore> {
        threads::start(self).await
    }
}
