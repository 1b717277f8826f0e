//! Rates, in the one spelling that code, files and the shell share.

mod parse;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Unit};

/// How much is allowed, and how it is counted. It is always written as text, amount first.
///
/// | Rate | Meaning |
/// |---|---|
/// | `3/day`, `10/s`, `1000/month` | A bare unit follows the calendar. |
/// | `1/5s`, `500/24h`, `9/30d` | A duration starts at the first hit. |
/// | `100/minute sliding` | A sliding window from two weighted buckets. |
/// | `10/s burst 20` | GCRA: a bucket of 20 that refills by 10 a second. |
///
/// Spaces and the case of words do not matter, and `per` equals `/`. Spellings that could mean
/// two things, such as `3/1d` and `9/1M`, are refused.
///
/// ```
/// use counterstore::Rate;
///
/// let rate: Rate = "100 per 60m".parse()?;
/// assert_eq!(rate.to_string(), "100/1h");
/// # Ok::<(), counterstore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    amount: u64,
    algorithm: Algorithm,
}

/// How a [`Rate`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Algorithm {
    /// The count starts again with each unit of the calendar.
    Calendar(Unit),
    /// The count starts again `period_ms` after its first hit.
    FirstHit { period_ms: u64 },
    /// The count covers the last `period_ms`, estimated from two buckets.
    Sliding { period_ms: u64 },
    /// Up to `burst` pass at once, and the amount comes back evenly over `period_ms`.
    Gcra { period_ms: u64, burst: u64 },
}

impl Rate {
    /// How much is allowed in each period.
    #[inline]
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// How it is counted.
    #[inline]
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The period's usual length: a calendar day counts as 24 hours, and a month as 30 days.
    pub fn period(&self) -> Duration {
        match self.algorithm {
            Algorithm::Calendar(unit) => unit.usual_length(),
            Algorithm::FirstHit { period_ms }
            | Algorithm::Sliding { period_ms }
            | Algorithm::Gcra { period_ms, .. } => Duration::from_millis(period_ms),
        }
    }

    /// The same rate with another amount, for a [plan](crate::Call::plan) read from a database.
    #[must_use]
    pub fn with_amount(self, amount: u64) -> Self {
        Self { amount, ..self }
    }

    /// The most that it admits at once.
    #[inline]
    pub(crate) fn capacity(&self) -> u64 {
        match self.algorithm {
            Algorithm::Gcra { .. } if self.amount == 0 => 0,
            Algorithm::Gcra { burst, .. } => burst,
            _ => self.amount,
        }
    }

    /// Whether both count in one meter: they differ in nothing but amount and burst.
    pub(crate) fn shares_meter_with(&self, other: &Self) -> bool {
        match (self.algorithm, other.algorithm) {
            (Algorithm::Gcra { .. }, Algorithm::Gcra { .. }) => self.period() == other.period(),
            (one, other) => one == other,
        }
    }
}

impl TryFrom<&str> for Rate {
    type Error = Error;

    fn try_from(text: &str) -> Result<Self, Error> {
        text.parse()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.amount)?;
        match self.algorithm {
            Algorithm::Calendar(unit) => f.write_str(unit.as_str()),
            Algorithm::FirstHit { period_ms } => write!(f, "{}", Millis(period_ms)),
            Algorithm::Sliding { period_ms } => write!(f, "{} sliding", Millis(period_ms)),
            Algorithm::Gcra { period_ms, burst } => {
                write!(f, "{} burst {burst}", Millis(period_ms))
            }
        }
    }
}

/// A period in the largest unit that divides it. Keys hold this text, so it must not change.
pub(crate) struct Millis(pub(crate) u64);

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u64 = 86_400_000;
        let (size, unit) = [(DAY, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")]
            .into_iter()
            // `1d` is refused as ambiguous, so one day is `24h`.
            .find(|&(size, _)| self.0.is_multiple_of(size) && (size, self.0) != (DAY, DAY))
            .unwrap_or((1, "ms"));
        write!(f, "{}{unit}", self.0 / size)
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse()
            .map_err(|error: Error| serde::de::Error::custom(error.message()))
    }
}
