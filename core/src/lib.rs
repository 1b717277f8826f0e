//! The [`CounterStore`] trait, the operations beneath it, and their semantics as pure code.
//!
//! Applications depend on the `counterstore` crate, which re-exports what they need from here.
//! This crate is for the authors of drivers, who start at [`driver`]. It needs no async runtime.
//!
//! A store does one thing: it applies a [`List`] of [`Op`]s at one instant, all or nothing, and
//! answers with a [`Reply`]. The named methods of the trait are lists of one operation.

pub mod bounds;
pub mod charges;
pub mod driver;

mod clock;
mod counter;
mod duration;
mod error;
mod expiry;
mod fault;
mod key_hasher;
mod list;
mod meter;
mod op;
mod record;
mod reply;
mod store;

pub use async_trait::async_trait;

pub use clock::{Clock, ManualClock, SystemClock};
pub use duration::parse_duration;
pub use error::{Error, ErrorKind, Result};
pub use expiry::Expiry;
pub use list::{List, OperationId};
pub use meter::{Description, describe};
pub use op::{Charge, Grant, Marker, MarkerLife, Meter, Op, Refund, Ticket};
pub use record::{Record, Value};
pub use reply::{
    Charged, Counter, Decrement, Granted, Outcome, Outcomes, Refunded, Renewed, Reply, Restored,
    Usage,
};
pub use store::{CounterStore, Page, SyncStore, WhenFull};

/// An instant, in whole milliseconds since the Unix epoch.
pub type UnixMillis = i64;
