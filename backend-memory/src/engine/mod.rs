//! All that the two stores share: locks, time, the budget and the sweeper.
//!
//! A key's hash picks one of [`SHARDS`] locks. Behind each lock is a [`Table`], the only part that
//! a store writes for itself.

mod apply;
mod budget;
mod charge;
mod count;
mod fields;
mod key;
mod locked;
mod row;
mod scan;
mod shard;
mod sweep;
mod sweeper;
mod table;
mod time;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use counterstore_core::{Clock, Error, ErrorKind, Result, WhenFull};
use parking_lot::Mutex;

pub(crate) use key::{Hasher, Key};
pub(crate) use row::Row;
pub(crate) use table::{Rows, Table};

use budget::Budget;
use key::SHARDS;
use shard::Shard;
use sweep::Schedule;
use sweeper::Sweeper;
use time::Time;

/// The bound on a store's memory unless its builder sets another: 1 GiB.
pub const DEFAULT_MAX_MEMORY: u64 = 1 << 30;

/// Anything less is more likely a missing unit than a wish.
const LEAST_MAX_MEMORY: u64 = 1 << 10;

/// So that a shard's slots can be numbered in 32 bits.
const MOST_MAX_MEMORY: u64 = 16 << 40;

/// What a builder collects.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) max_memory: u64,
    pub(crate) when_full: WhenFull,
    pub(crate) clock: Option<Arc<dyn Clock>>,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let max_memory = self.max_memory;
        if (LEAST_MAX_MEMORY..=MOST_MAX_MEMORY).contains(&max_memory) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::InvalidInput,
            format!("max_memory is {max_memory} bytes; it must be from 1 KiB to 16 TiB"),
        ))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_memory: DEFAULT_MAX_MEMORY,
            when_full: WhenFull::Refuse,
            clock: None,
        }
    }
}

/// A store's state, shared between its callers and its sweeper.
pub(crate) struct Engine<T: Table> {
    shards: [Padded<Mutex<Shard<T>>>; SHARDS],
    hasher: Hasher,
    time: Time,
    budget: Padded<Budget>,
    schedule: Schedule,
    evictions: AtomicU64,
    shared: T::Shared,
}

/// Keeps a value on cache lines of its own. Processors fetch lines in pairs.
#[repr(align(128))]
struct Padded<T>(T);

impl<T: Table> Engine<T> {
    pub(crate) fn evictions(&self) -> u64 {
        self.evictions.load(Ordering::Relaxed)
    }

    pub(crate) fn memory_used(&self) -> u64 {
        self.budget.0.used()
    }
}

/// An engine and the thread that sweeps it.
pub(crate) struct Running<T: Table> {
    // First, so that the thread has ended when the tables are freed.
    _sweeper: Sweeper,
    pub(crate) engine: Arc<Engine<T>>,
}

impl<T: Table> Running<T> {
    pub(crate) fn start(settings: Settings, shared: T::Shared) -> Result<Self> {
        settings.check()?;
        let hasher = Hasher::default();
        let engine = Arc::new(Engine {
            shards: std::array::from_fn(|_| {
                Padded(Mutex::new(Shard::new(T::new(&shared, &hasher))))
            }),
            hasher,
            time: Time::new(settings.clock),
            budget: Padded(Budget::new(settings.max_memory, settings.when_full)),
            schedule: Schedule::new(),
            evictions: 0.into(),
            shared,
        });
        Ok(Self {
            _sweeper: Sweeper::start(Arc::clone(&engine))?,
            engine,
        })
    }
}

/// Shows no keys: they name the application's users.
impl<T: Table> fmt::Debug for Running<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.budget.0.fmt(f)
    }
}

/// Implements the store traits for a newtype of [`Running`].
macro_rules! impl_store {
    ($store:ty) => {
        const _: () = {
            use counterstore_core::charges::{Answer, ChargeReply, Charges};
            use counterstore_core::{CounterStore, List, Page, Reply, Result, SyncStore};

            #[counterstore_core::async_trait]
            impl CounterStore for $store {
                async fn apply(&self, list: List<'_>) -> Result<Reply> {
                    self.apply_sync(list)
                }

                async fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page> {
                    self.0.engine.scan(prefix, cursor)
                }

                fn charge<'store>(
                    &'store self,
                    charges: &Charges<'_>,
                    reply: &mut ChargeReply,
                ) -> Answer<'store> {
                    Answer::Now(self.0.engine.charge(charges, reply))
                }

                #[inline]
                fn as_sync(&self) -> Option<&dyn SyncStore> {
                    Some(self)
                }
            }

            impl SyncStore for $store {
                fn apply_sync(&self, list: List<'_>) -> Result<Reply> {
                    self.0.engine.apply(list)
                }
            }
        };
    };
}
pub(crate) use impl_store;
