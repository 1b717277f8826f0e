//! What the library reports to `tracing` and, with the feature, to `metrics`.
//!
//! Subjects are left out: they may be personal, and would make too many series.

#[cfg(feature = "metrics")]
use std::sync::OnceLock;

use crate::Error;

#[derive(Debug, Default)]
pub(crate) struct Telemetry {
    /// Denied and allowed. Registered at first use, by when the application has set its recorder.
    #[cfg(feature = "metrics")]
    decisions: OnceLock<[metrics::Counter; 2]>,
}

impl Telemetry {
    #[inline(always)]
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(crate) fn decided(&self, name: &str, allowed: bool) {
        #[cfg(feature = "metrics")]
        self.decisions.get_or_init(|| {
            ["denied", "allowed"].map(|outcome| {
                metrics::counter!("counterstore_decisions_total", "name" => name.to_owned(), "outcome" => outcome)
            })
        })[usize::from(allowed)]
        .increment(1);
    }
}

pub(crate) fn store_failed(name: &str, error: &Error, allowed: bool) {
    if allowed {
        tracing::warn!(name, %error, "the store failed, and the call was allowed uncounted");
    }
    #[cfg(feature = "metrics")]
    metrics::counter!(
        "counterstore_store_failures_total",
        "name" => name.to_owned(),
        "kind" => error.kind().as_str(),
        "outcome" => if allowed { "allowed" } else { "error" },
    )
    .increment(1);
}

pub(crate) fn stats_dropped(
    name: &str,
    what: &'static str,
    count: u64,
    why: &dyn std::fmt::Display,
) {
    tracing::warn!(name, what, count, %why, "statistics were dropped");
    #[cfg(feature = "metrics")]
    metrics::counter!("counterstore_stats_dropped_total", "name" => name.to_owned(), "what" => what)
        .increment(count);
}
