//! Calls on a store in memory, which need no runtime and no allocation.

use std::cell::Cell;

use counterstore_core::{Charge, Charged, Meter, SyncStore};
use smallvec::SmallVec;

use super::request::{Answer, Id, MAX_TRIES, Mode, Request, always_outside_the_window};
use super::{Part, verdict};
use crate::decision::Limit;
use crate::meter::PolicyMeter;
use crate::policy::Policy;
use crate::{Decision, Result, Stub, UnixMillis, nonce};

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

/// Takes 1 from a policy with one rate: the commonest call, without the list around it.
///
/// In every other case, a wrong window too, it has charged nothing and returns
/// `None`, and the caller goes the general way.
#[inline(always)]
pub(crate) fn take_one(policy: &Policy, subject: &str) -> Option<Result<Decision>> {
    let ([meter], Some(store)) = (&policy.meters[..], policy.store.as_sync()) else {
        return None;
    };
    let described = meter.describe(meter.rate.as_ref());
    let (now, charged) = match charge_one(store, policy, meter, described, subject) {
        Ok(reply) => reply,
        Err(error) => return Some(verdict::after_failure_of(policy, error)),
    };
    let limit = Limit::new(0, meter.rate, now, &charged)?;
    policy.telemetry.decided(&policy.name, !limit.refused());
    let mut limits = SmallVec::new();
    limits.push(limit);
    Some(Ok(Decision {
        limits,
        tightest: 0,
        replayed: false,
        refused_by: limit.refused().then(|| policy.name.clone()),
        store_failure: None,
    }))
}

/// Does what [`take_one`] does if that admits the call, and otherwise charges nothing.
#[inline(always)]
pub(crate) fn admit_one(policy: &Policy, subject: &str) -> Option<(Limit, Stub)> {
    let ([meter], Some(store)) = (&policy.meters[..], policy.store.as_sync()) else {
        return None;
    };
    let described = meter.describe(meter.rate.as_ref());
    let (now, charged) = charge_one(store, policy, meter, described, subject).ok()?;
    let Charged::Admitted { ticket, .. } = charged else {
        return None;
    };
    policy.telemetry.decided(&policy.name, true);
    Some((
        Limit::new(0, meter.rate, now, &charged)?,
        Stub {
            meter: described,
            ticket,
        },
    ))
}

#[inline(always)]
fn charge_one(
    store: &dyn SyncStore,
    policy: &Policy,
    meter: &PolicyMeter,
    described: Meter,
    subject: &str,
) -> Result<(UnixMillis, Charged)> {
    with_key_space(|key| {
        key.clear();
        policy.keys.push(key, subject, &meter.key_ending);
        store.charge_sync(&Charge {
            key,
            meter: described,
            cost: 1,
            nonce: nonce::next(),
        })
    })
}
