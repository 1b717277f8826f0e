//! The commonest call, one rate on a store in memory, without the list around it.
//!
//! Everything here gives `None`, having charged nothing, for whatever is rarer: several rates, a
//! subject that needs escaping, a wrong window, a failure. The caller then goes the general way.

use counterstore_core::{Charge, Charged, Meter};

use crate::decision::Limit;
use crate::key::ShortKey;
use crate::policy::Policy;
use crate::{Decision, Rate, Stub, nonce};

#[inline(always)]
pub(crate) fn take(policy: &Policy, subject: &str, cost: u64, plan: &[Rate]) -> Option<Decision> {
    let (limit, ..) = charge(policy, subject, cost, plan)?;
    policy.telemetry.decided(&policy.name, !limit.refused());
    Some(Decision::by_one(limit, &policy.name))
}

/// Takes 1, and gives `None` for a denial too.
#[inline(always)]
pub(crate) fn admit(policy: &Policy, subject: &str) -> Option<(Limit, Stub)> {
    let (limit, meter, Charged::Admitted { ticket, .. }) = charge(policy, subject, 1, &[])? else {
        return None;
    };
    policy.telemetry.decided(&policy.name, true);
    Some((limit, Stub { meter, ticket }))
}

#[inline(always)]
fn charge(policy: &Policy, subject: &str, cost: u64, plan: &[Rate]) -> Option<(Limit, Meter, Charged)> {
    let [own] = &policy.meters[..] else {
        return None;
    };
    let rate = match (plan, own.rate.as_ref()?) {
        ([], rate) => rate,
        ([planned], rate) if planned.shares_meter_with(rate) => planned,
        _ => return None,
    };
    let store = policy.store.as_sync()?;
    let mut key = ShortKey::new();
    policy.keys.push_short(&mut key, subject, &own.key_ending)?;
    let meter = own.describe(Some(rate));
    let charge = Charge { key: &key, meter, cost, nonce: nonce::next() };
    // A synchronous store applies nothing when it fails, so the general way can safely try again.
    match store.charge_sync(&charge) {
        Ok((now, ref charged)) => Some((Limit::new(0, Some(*rate), now, charged)?, meter, *charged)),
        Err(_) => None,
    }
}
