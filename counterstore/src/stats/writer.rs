//! The background task that writes statistics to the store.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::bounds::MAX_OPS;
use counterstore_core::{List, Op};
use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::backlog::{Backlog, Pending, Writes};
use super::layout::{RING_COUNT, StoredError};
use super::tally::Errors;
use super::{Dropped, Shared};
use crate::{ErrorKind, Expiry, Result, Store, UnixMillis, telemetry};

const WRITE_EVERY: Duration = Duration::from_millis(250);

/// Few enough to leave the store's queue to the requests.
const HASHES_AT_ONCE: usize = 16;

pub(super) struct Writer {
    pub(super) shared: Arc<Shared>,
    pub(super) backlog: Backlog,
}

impl Writer {
    pub(super) async fn run(mut self, mut flushes: mpsc::Receiver<oneshot::Sender<Result<()>>>) {
        loop {
            let wake = timeout(WRITE_EVERY, flushes.recv()).await;
            let now = self.collect();
            let result = write_all(&self.shared, &mut self.backlog, now).await;
            match wake {
                Ok(Some(done)) => drop(done.send(result)),
                Ok(None) => break,
                Err(_) => {}
            }
        }
    }

    /// Moves what has been recorded into the backlog, and returns the time.
    fn collect(&mut self) -> UnixMillis {
        let now = self.shared.clock.now();
        let recorded = self.shared.tally.lock().drain();
        self.backlog.add(&self.shared.reader.layout, recorded, now);
        now
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.collect();
        let why = "the recorder or its runtime ended before they were written";
        report(&self.shared, self.backlog.prune(i64::MAX), &why);
    }
}

async fn write_all(shared: &Shared, backlog: &mut Backlog, now: UnixMillis) -> Result<()> {
    let ring_size = backlog.retention.errors_per_day;
    let mut hashes: Vec<_> = backlog.hashes.iter_mut().collect();
    let mut outcome = Ok(());
    for group in hashes.chunks_mut(HASHES_AT_ONCE) {
        let writes = group
            .iter_mut()
            .map(|(key, pending)| write_hash(shared, key, pending, ring_size));
        let result: Result<()> = join_all(writes).await.into_iter().collect();
        let is_down = result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Unavailable);
        outcome = outcome.and(result);
        if is_down {
            break;
        }
    }
    report(
        shared,
        backlog.prune(now),
        &"the store was failing for an hour",
    );
    outcome
}

async fn write_hash(
    shared: &Shared,
    key: &str,
    pending: &mut Pending,
    ring_size: usize,
) -> Result<()> {
    let store = &shared.reader.store;
    // A duration, so that a clock behind the store's cannot name an instant already past.
    let ttl = (pending.expires_at - shared.clock.now())
        .max(1)
        .cast_unsigned();
    let expiry = Expiry::After(Duration::from_millis(ttl));

    while !pending.writes.is_empty() {
        let result = match &mut pending.writes {
            Writes::Day(fields) | Writes::Curve(fields) => {
                let first = fields.iter().take(MAX_OPS);
                let ops: Vec<_> = first
                    .map(|(field, by)| Op::HashIncr {
                        key,
                        field,
                        by: by.cast_signed(),
                        expiry,
                    })
                    .collect();
                apply(store, &ops).await
            }
            Writes::Ring(errors) => append_to_ring(store, key, errors, ring_size, expiry).await,
        };
        // Only what surely was not applied may be sent again, and only an outage can pass.
        if let Err(error) = &result
            && !error.outcome_unknown()
            && matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Full)
        {
            return result;
        }
        let mut sent = Dropped::default();
        pending.writes.discard(MAX_OPS, &mut sent);
        result.inspect_err(|error| report(shared, sent, error))?;
    }
    Ok(())
}

/// Numbers the errors from the ring's counter, so that no two instances take the same slot, and
/// writes the first of them. They keep their numbers if that has to be tried again.
async fn append_to_ring(
    store: &Store,
    key: &str,
    errors: &mut Errors,
    ring_size: usize,
    expiry: Expiry,
) -> Result<()> {
    let numbered = errors.partition_point(|error| error.number.is_some());
    let count = (errors.len() - numbered) as i64;
    if count > 0 {
        let end = store.hash_incr(key, RING_COUNT, count, expiry).await?;
        for (error, number) in errors.range_mut(numbered..).zip(end - count..) {
            error.number = Some(number);
        }
    }
    let slot = |error: &StoredError| error.number.unwrap_or(0).rem_euclid(ring_size as i64);
    let first = errors.iter().take(MAX_OPS);
    let slots: Vec<_> = first
        .map(|error| {
            (
                slot(error).to_string(),
                serde_json::json!(error).to_string(),
            )
        })
        .collect();
    let ops: Vec<_> = slots
        .iter()
        .map(|(field, entry)| Op::HashPut {
            key,
            field,
            value: entry.as_bytes(),
            expiry,
        })
        .collect();
    apply(store, &ops).await
}

async fn apply(store: &Store, ops: &[Op<'_>]) -> Result<()> {
    store.apply(List::new(ops)?).await.map(drop)
}

fn report(shared: &Shared, lost: Dropped, why: &dyn Display) {
    let total = &mut *shared.dropped.lock();
    for (what, count, total) in [
        ("calls", lost.calls, &mut total.calls),
        ("failures", lost.failures, &mut total.failures),
        ("denials", lost.denials, &mut total.denials),
        ("curve_calls", lost.curve_calls, &mut total.curve_calls),
        ("errors", lost.errors, &mut total.errors),
    ] {
        if count > 0 {
            *total += count;
            telemetry::stats_dropped(&shared.reader.layout.name, what, count, why);
        }
    }
}
