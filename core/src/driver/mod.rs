//! The semantics as pure code, for drivers to call.
//!
//! A driver over an embedded or transactional store applies a list in four steps:
//!
//! 1. Lock the list's [keys](crate::List::keys), or begin a transaction.
//! 2. Read the clock. Reading it before the lock would let time run backwards for a key.
//! 3. Call [`evaluate`], which loads what it needs through the driver's [`Records`].
//! 4. Commit the [`Change`]s, all or none, and return the reply.
//!
//! The driver stores bytes and deadlines and interprets neither, except to hide expired keys from
//! a scan and to reclaim them. A driver that runs the semantics on a server instead shares
//! [`Fault`] and [`decode_outcome`], so that its errors and stored records are the same.

mod draft;
mod evaluate;
mod metered;
mod outcome_format;
mod plain;
mod reads;
mod records;
mod refund;
mod replay;
mod url_options;

pub use crate::expiry::ttl_millis;
pub use crate::fault::{Fault, unexpected_reply, unsupported};
pub use crate::key_hasher::KeyHasher;
pub use crate::list::OwnedList;
pub use crate::meter::format::{MeterWrite, meter_end};
pub use evaluate::evaluate;
pub use outcome_format::decode_outcome;
pub use reads::{Read, reads};
pub use records::{Body, Bytes, Change, Changes, Head, Records};
pub use url_options::UrlOptions;
