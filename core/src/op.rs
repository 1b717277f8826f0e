//! Operations, described as data.

use crate::{Expiry, Record, UnixMillis};

/// One step of a [`List`](crate::List). Each names the [`Outcome`](crate::Outcome) it gives.
///
/// A write that carries an [`Expiry`] uses it when it creates the key, or finds it without one.
/// It never changes a deadline that the key already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Op<'a> {
    /// Adds `by` to a counter, which starts at zero. Gives `Counter`.
    Incr {
        key: &'a str,
        by: i64,
        expiry: Expiry,
    },
    /// Stores `value`, or refuses if the key holds anything. Gives `Set`.
    SetNx {
        key: &'a str,
        value: &'a [u8],
        expiry: Expiry,
    },
    /// Adds `by` to a field of a hash, which starts at zero. Gives `FieldCounter`.
    HashIncr {
        key: &'a str,
        field: &'a str,
        by: i64,
        expiry: Expiry,
    },
    /// Sets a field of a hash. Gives `FieldAdded`.
    HashPut {
        key: &'a str,
        field: &'a str,
        value: &'a [u8],
        expiry: Expiry,
    },
    /// Takes `by` from a counter, or refuses if it is missing or holds less. Gives `Decrement`.
    Decrement { key: &'a str, by: u64 },
    /// Reads a record of any type. Gives `Record`.
    Get { key: &'a str },
    /// Reads a field of a hash. Gives `Field`.
    HashGet { key: &'a str, field: &'a str },
    /// Removes a record of any type. Gives `Deleted`.
    Delete { key: &'a str },
    /// Stores a whole record with its own deadline, over a live key only if `overwrite` is set.
    /// A meter needs the deadline that it was read with. Never refuses. Gives `Restored`.
    Restore {
        key: &'a str,
        record: &'a Record,
        overwrite: bool,
    },
    /// Takes a cost from a meter, or refuses. Gives `Charged`.
    Charge(Charge<'a>),
    /// Corrects an earlier charge. Never refuses. Gives `Refunded`.
    Refund(Refund<'a>),
    /// Takes one step in loading a quota's allowance. Gives `Granted`.
    Grant { key: &'a str, step: Grant },
}

impl<'a> Op<'a> {
    /// The key that the operation is about. A refund touches [others](crate::List::keys) too.
    pub fn key(&self) -> &'a str {
        match *self {
            Self::Incr { key, .. }
            | Self::SetNx { key, .. }
            | Self::HashIncr { key, .. }
            | Self::HashPut { key, .. }
            | Self::Decrement { key, .. }
            | Self::Get { key }
            | Self::HashGet { key, .. }
            | Self::Delete { key }
            | Self::Restore { key, .. }
            | Self::Charge(Charge { key, .. })
            | Self::Refund(Refund { key, .. })
            | Self::Grant { key, .. } => key,
        }
    }
}

/// How a meter counts. The limits travel with each charge, so changing them keeps the usage.
///
/// A meter that starts more than one period after `now` was written before the clock stepped
/// back. A charge treats it as absent, which bounds the wait that a step can cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Meter {
    /// At most `limit` in the window `[start, end)`, which must hold the store's `now`.
    Calendar {
        limit: u64,
        start: UnixMillis,
        end: UnixMillis,
    },
    /// At most `limit` in the `period_ms` that follow the first charge.
    FirstHit { limit: u64, period_ms: u64 },
    /// At most `limit` in the current bucket plus the previous one, weighted by how much of it
    /// the last `period_ms` still cover and rounded up. Buckets start at multiples of the period.
    Sliding { limit: u64, period_ms: u64 },
    /// A bucket that holds `burst` and drains evenly by `amount` in each `period_ms`.
    Gcra {
        amount: u64,
        period_ms: u64,
        burst: u64,
    },
    /// At most the allowance that a [`Grant`] loaded.
    Quota,
}

/// Takes `cost` from the meter at `key` if the usage then stays within the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge<'a> {
    /// Where the meter is stored.
    pub key: &'a str,
    /// How it counts.
    pub meter: Meter,
    /// What to take. Zero reads the meter and writes nothing.
    pub cost: u64,
    /// A number that the caller uses for no other charge on this key. It becomes the ticket's
    /// serial, and the meter's generation if this charge creates the meter.
    pub nonce: u64,
}

/// The store's proof of an admitted charge, which a [`Refund`] hands back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    /// Which life of the meter was charged. It is new after each expiry and each deletion.
    pub generation: u64,
    /// Where in time the charge went: the end of the window or quota, the start of the sliding
    /// bucket, or for GCRA the time of the charge.
    pub anchor: UnixMillis,
    /// The nonce of the charge. A replay repeats the first one's.
    pub serial: u64,
}

/// Changes what an admitted charge cost, once, in the generation that it charged.
///
/// It never creates a meter, and deletes a calendar or first-hit window that it empties.
///
/// The ticket lapses with its window or quota, when its sliding bucket
/// no longer counts, or when a GCRA bucket holding only this charge would be empty; until then,
/// GCRA gives back no more than such a bucket would still hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refund<'a> {
    /// Where the meter is stored.
    pub key: &'a str,
    /// The meter, as in the charge.
    pub meter: Meter,
    /// What the charge returned.
    pub ticket: Ticket,
    /// What the charge took.
    pub cost: u64,
    /// What it should have taken: zero refunds it all, and more than `cost` records the excess,
    /// even past the limit.
    pub actual: u64,
    /// A key for this ticket alone. The refund marks it until the ticket lapses.
    pub marker: &'a str,
    /// The key of the charge's operation id. A refund in full deletes it, even if the ticket has
    /// lapsed, unless a later charge has reused it.
    pub frees: Option<&'a str>,
}

/// A step in loading a quota: take a lease, read the database, then load or release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Grant {
    /// Joins the quota's lease, or starts one numbered `nonce`. Refuses if the quota is loaded.
    /// An absent quota is created for [`LEASE_TTL`](crate::bounds::LEASE_TTL), with `nonce` as
    /// its generation.
    Lease { nonce: u64 },
    /// Sets the allowance to `granted` and the quota's end to `until`, and ends the lease. `used`
    /// becomes the spending only if the quota has never been loaded. Refuses unless `lease` is
    /// the current one and `until` is still ahead.
    Load {
        lease: u64,
        granted: u64,
        used: u64,
        until: UnixMillis,
    },
    /// Leaves `lease`, if it is the current one. The last to leave ends it.
    Release { lease: u64 },
    /// Forgets the allowance and ends any lease. The spending stays.
    Invalidate,
}
