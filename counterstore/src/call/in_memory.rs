//! Calls on a store in memory, which need no runtime and no allocation.

use std::cell::Cell;

use counterstore_core::{Charged, SyncStore, TaggedCharge};
use smallvec::SmallVec;

use super::request::{Answer, Id, MAX_TRIES, Mode, Request, always_outside_the_window};
use super::{Part, verdict};
use crate::decision::{Limit, Limits};
use crate::{Decision, Result};

thread_local! {
    static KEYS: Cell<String> = const { Cell::new(String::new()) };
}

/// Lends out this thread's space for keys.
#[inline(always)]
fn with_key_space<T>(work: impl FnOnce(&mut String) -> T) -> T {
    // The space is gone while the thread shuts down; a destructor may still take a limit.
    let mut keys = KEYS.try_with(Cell::take).unwrap_or_default();
    let result = work(&mut keys);
    let _ = KEYS.try_with(|space| space.set(keys));
    result
}

/// Takes a call that has no id by the store's shortcut. `None` says that nothing was charged.
#[inline]
pub(super) fn take(store: &dyn SyncStore, parts: &[Part<'_>]) -> Option<Decision> {
    let mut charges = SmallVec::<[TaggedCharge<'_>; 4]>::new();
    for part in parts {
        for (meter, rate) in part.meters() {
            charges.push(meter.tagged(&part.subject, rate, part.cost())?);
        }
    }
    let mut outcomes = SmallVec::<[Charged; 4]>::from_elem(Charged::Unloaded, charges.len());
    let now = store.charge_sync(&charges, &mut outcomes)?;

    let mut limits = Limits::new();
    for (index, part) in parts.iter().enumerate() {
        for (_, rate) in part.meters() {
            limits.push(Limit::new(
                index,
                rate.copied(),
                now,
                &outcomes[limits.len()],
            )?);
        }
    }
    Some(verdict::of_limits(parts, limits, false, Mode::Take))
}

/// Sends any call, or returns `None` if it would have to wait.
#[inline]
pub(super) fn send(parts: &[Part<'_>], id: Option<Id<'_>>, mode: Mode) -> Option<Result<Answer>> {
    let store = parts[0].policy.store.as_sync()?;
    if parts.iter().any(|part| part.policy.loader.is_some()) {
        return None;
    }
    Some(with_key_space(|keys| {
        let mut request = Request::new(parts, id, mode, keys);
        for _ in 0..MAX_TRIES {
            let reply = store.apply_sync(request.list()?)?;
            match request.read(&reply)? {
                Some(answer) => return Ok(answer),
                None => request.correct_windows(reply.now),
            }
        }
        Err(always_outside_the_window())
    }))
}
