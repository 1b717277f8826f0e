//! From a call's parts to its decision, whatever the store does.

use std::iter;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::exchange::Exchange;
use super::mode::Mode;
use super::part::{OwnedPart, Part, WithMeters, with_meters};
use super::slot_by_slot;
use crate::background::Background;
use crate::lease::Hold;
use crate::{Decision, Error, ErrorKind, OnFailure, Result, Store, telemetry};

/// How far a call got without waiting.
pub(super) enum Started<'a> {
    Decided(Decision),
    /// It is boxed, so that a call in memory carries none of its state.
    Waiting(BoxFuture<'a, Result<Decision>>),
}

/// Does all that needs no waiting.
#[inline(always)]
pub(super) fn start<'a>(parts: &'a [Part<'a>], id: Option<&'a str>, mode: Mode) -> Started<'a> {
    // The same code in each case. Knowing how many charges there are, the compiler drops its loops.
    if let [part] = parts
        && mode != Mode::Peek
    {
        match part.meters() {
            one @ [_] => return start_on(parts, iter::once((part, one)), id, mode),
            two @ [_, _] => return start_on(parts, iter::once((part, two)), id, mode),
            _ => {}
        }
    }
    start_on_many(parts, id, mode)
}

#[inline(never)]
fn start_on_many<'a>(parts: &'a [Part<'a>], id: Option<&'a str>, mode: Mode) -> Started<'a> {
    start_on(parts, with_meters(parts), id, mode)
}

#[inline(always)]
fn start_on<'a>(
    parts: &'a [Part<'a>],
    meters: impl WithMeters<'a>,
    id: Option<&'a str>,
    mode: Mode,
) -> Started<'a> {
    if mode.writes() && parts.iter().any(Part::takes_a_place) {
        return Started::Waiting(send_and_hold(parts, id, mode));
    }
    let (exchange, mut decision) = (Exchange::new(parts, id, mode), Decision::blank());
    match exchange.attempt(meters, None, &mut decision.0) {
        Ok(()) => Started::Decided(conclude(parts, mode, decision)),
        Err(delay) => Started::Waiting(Box::pin(async move {
            let exchange = Exchange::new(parts, id, mode);
            end(exchange, exchange.finish(Err(delay), decision).await).await
        })),
    }
}

async fn end(exchange: Exchange<'_>, finished: Result<Decision>) -> Result<Decision> {
    let decision = match finished {
        Ok(decision) => decision,
        Err(error) => Box::pin(recover(exchange, error)).await?,
    };
    Ok(conclude(exchange.parts, exchange.mode, decision))
}

/// The charge goes on if its caller is dropped, so that a place that it wins is released.
#[inline(never)]
fn send_and_hold(
    parts: &[Part<'_>],
    id: Option<&str>,
    mode: Mode,
) -> BoxFuture<'static, Result<Decision>> {
    let background = Background::for_store(&parts[0].policy.store);
    let parts: Vec<_> = parts.iter().map(OwnedPart::of).collect();
    let id = id.map(String::from);
    let work = async move {
        let parts: Vec<_> = parts.iter().map(OwnedPart::lend).collect();
        let (exchange, sent) = (Exchange::new(&parts, id.as_deref(), mode), Instant::now());
        let mut decision = end(exchange, exchange.run().await).await?;
        if decision.allowed() {
            let replayed_at = decision.is_replay().then_some(decision.0.reply.now());
            let store = stand_in(&parts).filter(|_| decision.is_local());
            let entries = exchange.entries(&decision);
            let places = entries.iter().filter(|entry| entry.is_place());
            let places = places.map(|entry| (&parts[entry.part].policy.leases, entry));
            let hold = Hold::new(store.unwrap_or(exchange.store), sent, replayed_at, places);
            decision.0.rare_mut().hold = Some(hold);
        }
        Ok(decision)
    };
    background.finish(work.boxed()).boxed()
}

fn stand_in<'a>(parts: &[Part<'a>]) -> Option<&'a Store> {
    parts.iter().find_map(|part| part.policy.local.as_ref())
}

/// Goes on only if the store itself failed, and every policy in the call chose that.
async fn recover(exchange: Exchange<'_>, mut error: Error) -> Result<Decision> {
    use ErrorKind::{Corrupt, CrossSlot, Full, Unavailable};
    let Exchange { parts, mode, .. } = exchange;
    if error.kind() == CrossSlot && parts.len() > 1 {
        match slot_by_slot::run(exchange).await {
            Err(later) => error = later,
            decided => return decided,
        }
    }
    if !mode.writes() || !matches!(error.kind(), Unavailable | Full | Corrupt) {
        return Err(error);
    }
    let choices = || parts.iter().map(|part| part.policy.settings.on_failure);
    // Usage that is forced has happened, and must not be dropped in silence.
    let is_fatal = mode == Mode::Force || choices().any(|choice| choice == OnFailure::Error);
    for (part, choice) in parts.iter().zip(choices()) {
        let outcome = if is_fatal { OnFailure::Error } else { choice };
        telemetry::store_failed(&part.policy.settings.name, &error, outcome);
    }
    if is_fatal {
        return Err(error);
    }
    let shares: Vec<_> = parts
        .iter()
        .map(Part::after_failure)
        .collect::<Result<_>>()?;
    let without_the_store = Exchange {
        store: stand_in(parts).unwrap_or(exchange.store),
        parts: &shares,
        ..exchange
    };
    let mut decision = without_the_store.run().await?;
    let rare = decision.0.rare_mut();
    rare.is_local = choices().any(|choice| choice == OnFailure::Local);
    rare.store_failure = Some(error);
    Ok(decision)
}

#[inline(always)]
fn conclude(parts: &[Part<'_>], mode: Mode, mut decision: Decision) -> Decision {
    if !mode.writes() {
        return decision;
    }
    let allowed = decision.allowed();
    if !allowed {
        // The store reports the limits that had room as if they had been charged.
        for limit in decision.0.limits.iter_mut().filter(|it| !it.refused()) {
            limit.uncharge(parts[limit.part()].cost());
        }
    }
    if decision.is_local() || decision.store_failure().is_none() {
        for Part { policy, .. } in parts {
            policy.telemetry.decided(&policy.settings.name, allowed);
        }
    }
    decision
}
