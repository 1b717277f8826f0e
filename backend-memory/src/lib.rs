//! [`CounterStore`](counterstore_core::CounterStore)s in this process's memory.
//!
//! [`MokaStore`] keeps its keys in a moka cache, and can evict when asked to. [`ShardedStore`]
//! packs them into tables of its own, which is faster and smaller. Both are bounded in bytes,
//! free expired keys from a thread that ends with the store, and need no async runtime.
//!
//! ```
//! use counterstore_core::{Charge, Charged, Meter, SyncStore};
//! use counterstore_memory::ShardedStore;
//!
//! let store = ShardedStore::builder().max_memory(64 << 20).build()?;
//! let meter = Meter::FirstHit { limit: 1, period_ms: 60_000 };
//! let charge = |nonce| store.charge_sync(&Charge { key: "alice", meter, cost: 1, nonce });
//!
//! assert!(matches!(charge(1)?, (_, Charged::Admitted { .. })));
//! assert!(matches!(charge(2)?, (_, Charged::Denied { .. })));
//! # Ok::<(), counterstore_core::Error>(())
//! ```

mod cache;
mod engine;
mod sharded;

pub use cache::{MokaBuilder, MokaStore};
pub use engine::DEFAULT_MAX_MEMORY;
pub use sharded::{ShardedBuilder, ShardedStore};
