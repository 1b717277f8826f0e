//! The errors that depend on what is stored, worded once for every driver.

use crate::bounds::{MAX_COUNT, MAX_HASH_FIELDS};
use crate::{Error, ErrorKind};

/// Why an operation cannot run on what its key holds, or at the store's `now`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The expiry is an instant that is not after `now`. Checked before the key is read.
    PastExpiry,
    /// The operation needs a plain value.
    NotAValue,
    /// The operation needs a hash.
    NotAHash,
    /// The operation needs a meter of its own algorithm.
    NotThisMeter,
    /// The key of an operation id holds something else.
    NotAnId,
    /// The value or field is not a counter.
    NotACounter,
    /// The result is outside a counter's range.
    Overflow,
    /// The hash already has as many fields as it may.
    TooManyFields,
    /// The operation id remembers a different list.
    IdReused,
    /// A meter or operation id is malformed, or of an unknown version.
    Unreadable,
}

impl Fault {
    /// The error for this fault at `key`.
    #[cold]
    pub fn at(self, key: &str) -> Error {
        use ErrorKind as Kind;
        let (kind, problem) = match self {
            Self::PastExpiry => (
                Kind::InvalidInput,
                "was given an expiry already past".into(),
            ),
            Self::NotAValue => (Kind::WrongType, "does not hold a plain value".into()),
            Self::NotAHash => (Kind::WrongType, "does not hold a hash".into()),
            Self::NotThisMeter => (Kind::WrongType, "does not hold a meter of this kind".into()),
            Self::NotAnId => (Kind::WrongType, "does not hold an operation id".into()),
            Self::NotACounter => (
                Kind::NotACounter,
                format!("does not hold a counter: plain decimal digits within ±{MAX_COUNT}"),
            ),
            Self::Overflow => (Kind::Overflow, format!("would go beyond ±{MAX_COUNT}")),
            Self::TooManyFields => (
                Kind::Overflow,
                format!("would have more than {MAX_HASH_FIELDS} fields"),
            ),
            Self::IdReused => (
                Kind::IdReused,
                "is an operation id that was already used with another cost or request".into(),
            ),
            Self::Unreadable => (
                Kind::Corrupt,
                "holds a record that is damaged or was written by a newer release".into(),
            ),
        };
        Error::new(kind, format!("key {key:?} {problem}"))
    }
}

/// The error for a reply whose outcomes do not match its list, which is a driver's bug.
#[cold]
pub fn unexpected_reply() -> Error {
    Error::new(
        ErrorKind::Corrupt,
        "the store's reply does not match the operations sent",
    )
    .with_outcome_unknown()
}
