//! The thread that merges tables, so that they stay few and give back the room of dead records.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use counterstore_core::Result;

use crate::disk::Source;
use crate::keeper::Keeper;

/// How often a store with few writes looks for work.
const TICK: Duration = Duration::from_secs(60);

/// How long the first retry of a failed merge waits. It doubles, up to [`TICK`].
const RETRY: Duration = Duration::from_secs(1);

/// The bytes of tables that a closing store still merges. More can wait for a longer run.
const CLOSING_BYTES: u64 = 4 << 20;

pub(crate) fn run(keeper: &Keeper<'_>) {
    let shared = keeper.shared;
    let (mut next_tick, mut retry) = (Instant::now() + TICK, RETRY);
    loop {
        let mut state = shared.lock();
        shared.wake_merger.wait_while_until(
            &mut state,
            |state| !state.closing && !state.merge_due && state.awaiting_sweep.is_empty(),
            next_tick,
        );
        if state.closing {
            return;
        }
        let is_tick = !std::mem::take(&mut state.merge_due);
        let sweepers = (!state.awaiting_sweep.is_empty()).then(|| state.awaiting_sweep.ticket());
        drop(state);

        let result = if let Some(ticket) = sweepers {
            let result = sweep(keeper);
            let waiters = shared.lock().awaiting_sweep.take(ticket);
            waiters.answer(result.clone());
            result
        } else if is_tick {
            next_tick = Instant::now() + TICK;
            tick(keeper)
        } else {
            merge_while_due(keeper, false)
        };

        let Err(error) = result else {
            retry = RETRY;
            continue;
        };
        tracing::warn!("{}; its tables stay unmerged meanwhile", error.message());
        let mut state = shared.lock();
        state.merge_due = true;
        shared.wake_merger.wait_while_for(
            &mut state,
            |state| !state.closing && state.awaiting_sweep.is_empty(),
            retry,
        );
        retry = TICK.min(retry * 2);
    }
}

/// What a closing store does so that the next opening is quick. Its writes are safe without it.
pub(crate) fn before_closing(keeper: &Keeper<'_>) -> Result<()> {
    let clock_was_set = keeper.shared.earliest.get() > keeper.catalog.created_at();
    if clock_was_set || keeper.journal_is_long() {
        keeper.checkpoint()?;
    }
    // Only a process that has written enough for a checkpoint has a horizon.
    if keeper.horizon() > 0 {
        merge_while_due(keeper, true)?;
    }
    Ok(())
}

/// Lets expired keys be reclaimed although nothing is being written.
fn tick(keeper: &Keeper<'_>) -> Result<()> {
    let shared = keeper.shared;
    let mut state = shared.lock();
    if state.trusted > 0 {
        let later = state.trusted.saturating_add(TICK.as_millis() as i64);
        state.trusted = later.min(shared.options.clock.now());
    }
    let is_stale = state.tables.are_stale(state.trusted);
    drop(state);
    if is_stale || keeper.journal_is_long() {
        keeper.checkpoint()?;
    }
    Ok(())
}

fn sweep(keeper: &Keeper<'_>) -> Result<()> {
    keeper.checkpoint()?;
    let count = keeper.shared.lock().tables.len();
    merge(keeper, 0..count, false)
}

fn merge_while_due(keeper: &Keeper<'_>, closing: bool) -> Result<()> {
    let shared = keeper.shared;
    loop {
        let horizon = keeper.horizon();
        let state = shared.lock();
        let (count, aim) = (state.tables.len(), shared.options.budget.tables());
        let most_bytes = if closing && count <= 2 * aim {
            CLOSING_BYTES
        } else {
            u64::MAX
        };
        let first = state.tables.first_to_merge(aim, horizon, most_bytes);
        let must_yield = !closing && (state.closing || !state.awaiting_sweep.is_empty());
        drop(state);
        match first {
            Some(first) if !must_yield => merge(keeper, first..count, closing)?,
            _ => return Ok(()),
        }
    }
}

/// A merge that began while the store was running does not hold up its closing.
fn merge(keeper: &Keeper<'_>, tables: Range<usize>, closing: bool) -> Result<()> {
    let give_up = || !closing && keeper.shared.lock().closing;
    match keeper.rewrite(Source::Tables(tables), &give_up) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
        merged => merged.map_err(|error| keeper.shared.report(error))?,
    }
    keeper.tidy_cache();
    Ok(())
}
