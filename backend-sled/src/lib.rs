//! A durable, embedded [`CounterStore`](counterstore_core::CounterStore) on sled.
//!
//! By default a write is on disk before any reply reveals it. The store does its I/O on threads
//! of its own, so it works under any async runtime and never makes one wait for the disk.

mod batch;
mod builder;
mod cache;
mod codec;
mod committer;
mod disk;
mod error;
mod keeper;
mod reader;
mod shared;
mod store;
mod threads;
mod waiters;

pub use builder::{Durability, SledBuilder};
pub use store::SledStore;
