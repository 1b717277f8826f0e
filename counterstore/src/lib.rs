//! Exact rate limits, prepaid quotas, duplicate suppression and call statistics, on Redis, sled
//! or memory.
//!
//! ```
//! use counterstore::Limiter;
//!
//! # #[tokio::main]
//! # async fn main() -> counterstore::Result<()> {
//! let store = counterstore::open("memory://").await?;
//! let logins = Limiter::builder("login").rate("2/15m").build(store)?;
//!
//! assert!(logins.take("alice").await?.allowed());
//! assert!(logins.take("alice").await?.allowed());
//! assert!(logins.take("alice").await?.retry_after().is_some());
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Pick a backend by URL | [`open`] |
//! | Limit calls | [`Limiter`] |
//! | Spend a balance that your database grants | [`Quota`] |
//! | Stop double clicks and repeated requests | [`DuplicateGuard`] |
//! | Weigh, combine, peek at, wait for or refund any of those | [`Call`] |
//! | See who uses the most, or is blocked | [`usage`] |
//! | Count calls, keep errors and chart QPS | [`stats`] |
//! | Count anything else | [`CounterStore`] |
//! | Move to another backend | [`transfer`] |
//!
//! The features `memory`, `sled` and `redis` each add a backend, and are on by default. The
//! feature `metrics` reports decisions and failures to the `metrics` facade.

pub mod stats;
pub mod transfer;
pub mod usage;

mod allowance;
mod background;
mod bulk;
mod calendar;
mod call;
mod decision;
mod duplicate;
mod entry;
mod key;
mod lease;
mod limiter;
mod loader;
mod local;
mod meter;
mod nonce;
mod on_failure;
mod open;
mod policy;
mod quota;
mod rate;
mod receipt;
mod runtime;
mod settings;
mod telemetry;
mod terms;
mod wait;
mod zone;

pub use counterstore_core::{
    Clock, Counter, CounterStore, Decrement, Error, ErrorKind, Expiry, ManualClock, Page, Record,
    Refunded, Result, SystemClock, UnixMillis, Value, WhenFull, bounds, parse_duration,
};
#[cfg(feature = "memory")]
pub use counterstore_memory as memory;
#[cfg(feature = "postgres")]
pub use counterstore_postgres as postgres;
#[cfg(feature = "redis")]
pub use counterstore_redis as redis;
#[cfg(feature = "sled")]
pub use counterstore_sled as sled;
pub use jiff::{self, Timestamp, tz::TimeZone};

pub use allowance::{Allowance, Period};
pub use background::block_on;
pub use calendar::Unit;
pub use call::Call;
pub use decision::{Decision, Limit};
pub use duplicate::{DuplicateGuard, DuplicateGuardBuilder};
pub use limiter::{Limiter, LimiterBuilder};
pub use on_failure::OnFailure;
pub use open::{check_url, open, open_lazy};
pub use quota::{Quota, QuotaBuilder};
pub use rate::{Algorithm, Rate};
pub use receipt::{Receipt, Reservation, Settlement};
pub use zone::{system_time_zone, time_zone};

/// What [`CounterStore::apply`] takes and gives, to run several operations at one instant.
pub mod ops {
    pub use counterstore_core::{
        Charge, Charged, Grant, Granted, List, Marker, MarkerLife, Meter, Op, OperationId, Outcome,
        Outcomes, Refund, Renewed, Reply, Restored, Ticket, Usage,
    };
}

/// A handle to any store. Clones share it.
pub type Store = std::sync::Arc<dyn CounterStore>;

#[cold]
fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
