//! When a key ends.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::UnixMillis;

/// The expiry that a creating write asks for. A key is live while `now < deadline`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// This long after the store's `now`. A part of a millisecond rounds up; zero is an error.
    After(Duration),
    /// At this instant. One that is not after the store's `now` is an error.
    At(UnixMillis),
    /// The key stays until it is deleted.
    Never,
}

impl From<Duration> for Expiry {
    fn from(ttl: Duration) -> Self {
        Self::After(ttl)
    }
}

impl From<SystemTime> for Expiry {
    fn from(instant: SystemTime) -> Self {
        let since_epoch = instant.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::At(ttl_millis(since_epoch))
    }
}

/// The milliseconds that a TTL stands for: a part of one rounds up.
pub fn ttl_millis(ttl: Duration) -> i64 {
    let part = ttl.subsec_nanos().div_ceil(1_000_000);
    i64::try_from(u128::from(ttl.as_secs()) * 1000 + u128::from(part)).unwrap_or(i64::MAX)
}
