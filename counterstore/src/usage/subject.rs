//! What is told of one subject.

use counterstore_core::charges::Subject;
use serde::Serialize;

use crate::{Rate, Timestamp};

/// How one subject stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubjectUsage {
    /// The subject, as it was charged, unless it [is hashed](Self::is_hashed).
    pub subject: String,
    /// Whether the subject was too long for a key, so that only its hash is known.
    pub is_hashed: bool,
    /// Never empty.
    limits: Vec<LimitUsage>,
}

/// How a subject stands against one rate, or against its quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LimitUsage {
    /// The rate, or `None` for a quota.
    pub rate: Option<Rate>,
    /// What counts now. A larger plan or a settled excess can put it above the limit.
    pub used: u64,
    /// The most that is admitted at once: the amount, the burst, or the quota's allowance.
    pub limit: u64,
    /// When the whole allowance is back, or `None` for a balance that never ends.
    pub reset_at: Option<Timestamp>,
    /// When a cost of 1 fits again, or `None` if it does or waiting will not help.
    pub retry_at: Option<Timestamp>,
}

impl SubjectUsage {
    pub(super) fn new(subject: &Subject<'_>, limits: Vec<LimitUsage>) -> Self {
        Self {
            is_hashed: subject.is_hashed(),
            subject: subject.text().into(),
            limits,
        }
    }

    /// Each of the limiter's rates, in the order given.
    pub fn limits(&self) -> &[LimitUsage] {
        &self.limits
    }

    /// The limit of which it has used the largest share.
    pub fn fullest(&self) -> &LimitUsage {
        let limits = self.limits.iter();
        let fullest = limits.max_by_key(|limit| (limit.share(), limit.reset_at));
        fullest.unwrap_or(&self.limits[0])
    }

    /// Whether a call would be refused now, even at a cost of 1.
    pub fn is_blocked(&self) -> bool {
        self.limits.iter().any(LimitUsage::is_blocked)
    }

    /// When a blocked subject gets through again, or `None` if it is not blocked or waiting will
    /// not help.
    pub fn blocked_until(&self) -> Option<Timestamp> {
        let mut full = self.limits.iter().filter(|limit| limit.is_blocked());
        full.try_fold(None, |latest, limit| {
            Some(Some(limit.retry_at?).max(latest))
        })?
    }

    /// What tells it from other subjects, one of which may be spelt like a hash.
    pub(super) fn id(&self) -> (&str, bool) {
        (&self.subject, self.is_hashed)
    }
}

impl LimitUsage {
    pub(super) fn is_blocked(&self) -> bool {
        self.used >= self.limit
    }

    /// `used / limit`, with 64 binary places. A limit of zero is always full.
    pub(super) fn share(&self) -> u128 {
        let share = (u128::from(self.used) << 64).checked_div(self.limit.into());
        share.unwrap_or(u128::from(self.used + 1) << 64)
    }
}
