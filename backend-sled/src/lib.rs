//! A durable, embedded [`CounterStore`](counterstore_core::CounterStore) on sled.
//!
//! By default a write is on disk before any reply reveals it. The store does its I/O on threads
//! of its own, so it works under any async runtime and never makes one wait for the disk.
//!
//! ```
//! use std::time::Duration;
//!
//! use counterstore_core::CounterStore;
//! use counterstore_sled::SledStore;
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path();
//! # futures_executor::block_on(async {
//! let store = SledStore::builder(path).open().await?;
//! store.incr_with_ttl("calls", 1, Duration::from_secs(60).into()).await?;
//! store.close().await?;
//!
//! let store = SledStore::builder(path).open().await?;
//! let calls = store.incr_with_ttl("calls", 1, Duration::from_secs(60).into()).await?;
//! assert_eq!(calls.value, 2);
//! # store.close().await
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How it works
//!
//! A call runs on the caller's own task, against a bounded cache. Its writes go to a journal, and
//! from there into *tables*: sled databases that are written once, synced, and then only read.
//! Four threads do the work:
//!
//! - The *reader* loads from the tables what a call needs and the cache lacks.
//! - The *committer* appends all pending writes to the journal, in one sync, and answers their
//!   callers.
//! - The *keeper* checkpoints: it turns a long journal into a table.
//! - The *merger* makes one table of several, without what was replaced or has expired.
//!
//! A fifth opens the directory, then fails the calls that wait for a disk which has stopped.

mod builder;
mod cache;
mod clock;
mod codec;
mod committer;
mod disk;
mod error;
mod keeper;
mod keyed;
mod load;
mod merger;
mod options;
mod reader;
mod shared;
mod store;
mod threads;
mod url;
mod waiters;
mod watchdog;

pub use builder::SledBuilder;
pub use options::Durability;
pub use store::SledStore;
