//! The headers that tell a client how its limits stand.

use std::borrow::Cow;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::time::Duration;

use counterstore::{Algorithm, Decision, Limit, Timestamp};
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::bound::{Bound, RuleId};
use super::charge::{Part, Source, is_of_places};
use super::policy::{MAX_INTEGER, Policy};
use crate::Headers;

const RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATE_LIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const X_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const X_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const X_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// How one rate or quota stands after a request.
pub(super) struct Standing<'a> {
    pub(super) policy: Cow<'a, Policy>,
    pub(super) limit: &'a Limit,
    remaining: u64,
    /// If nothing remains and it is known, the wait until a request fits.
    wait: Option<Duration>,
}

impl Standing<'_> {
    /// Places come back when other requests end, and a wallet never does.
    #[inline]
    fn comes_back_in_time(&self) -> bool {
        !is_of_places(self.limit)
            && (self.limit.rate().is_some() || self.limit.reset_at() != Timestamp::MAX)
    }
}

/// Rounded up, so that a client that waits this long is not early.
#[inline]
pub(super) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}

#[inline]
fn algorithm(limit: &Limit) -> Option<Algorithm> {
    limit.rate().map(|rate| rate.algorithm())
}

/// Whether the request took the last of a rate that comes back bit by bit. The decision says only
/// when all of it is back, and the client needs to know when its next request fits.
#[inline]
pub(super) fn needs_next_fit(style: Headers, decision: &Decision) -> bool {
    use Algorithm::{Gcra, Rolling, Sliding};
    let is_drained = |limit: &Limit| {
        limit.remaining() == 0
            && limit.limit() > 1
            && matches!(
                algorithm(limit),
                Some(Gcra { .. } | Rolling { .. } | Sliding { .. })
            )
    };
    matches!(style, Headers::Ietf | Headers::Ietf10)
        && decision.limits().iter().any(is_drained)
        && is_the_stores(decision)
}

/// The figures of a decision made without the store are unknown, or true of one instance alone.
#[inline]
pub(super) fn is_the_stores(decision: &Decision) -> bool {
    decision.store_failure().is_none() && !decision.is_local()
}

/// Each limit of `decision` but the guards'. `parts` is empty for the application's own decision.
/// If the handler `is_done`, the costs that it has set are counted in.
#[inline]
pub(super) fn standings<'a>(
    bound: &'a Bound,
    decision: &'a Decision,
    parts: &'a [Part],
    next: Option<&'a Decision>,
    is_done: bool,
) -> impl Iterator<Item = Standing<'a>> {
    let limits = decision.limits();
    limits
        .iter()
        .enumerate()
        .filter_map(move |(position, limit)| {
            let part = parts.get(limit.part());
            let mut neighbours = [position.wrapping_sub(1), position + 1]
                .into_iter()
                .filter_map(|at| limits.get(at));
            let is_one_of_several = neighbours.any(|other| other.part() == limit.part());
            let policy = match part.map(|part| part.source) {
                _ if !limit.is_known() => return None,
                Some(Source::Rule(RuleId::Guard(_))) => return None,
                Some(Source::Rule(RuleId::Limit(index))) => {
                    bound.policies[index].get(limit, is_one_of_several)
                }
                Some(Source::Quota(_)) | None => Cow::Owned(Policy::of(limit, is_one_of_several)),
            };
            let used = part
                .filter(|_| !is_of_places(limit))
                .map_or(limit.used(), |part| {
                    (limit.used() + part.cost(is_done)).saturating_sub(part.reserved)
                });
            let remaining = limit.limit().saturating_sub(used);
            let next = next
                .and_then(|next| next.limits().get(position))
                .filter(|_| remaining == 0);
            let wait = limit
                .retry_after()
                .or(next.map(|next| next.retry_after().unwrap_or_default()));
            Some(Standing {
                policy,
                limit,
                remaining,
                wait,
            })
        })
}

/// Adds to what a layer further in has said. A full map goes without.
#[inline]
pub(super) fn advertise<'a>(
    style: Headers,
    standings: impl Iterator<Item = Standing<'a>>,
    headers: &mut HeaderMap,
) {
    match style {
        Headers::Ietf => add_ietf(standings, [b"a=", b"w="], headers),
        Headers::Ietf10 => add_ietf(standings, [b"r=", b"t="], headers),
        Headers::XRateLimit => add_x(standings, headers),
        Headers::None => None,
    };
}

thread_local! {
    /// Where the two headers are drafted, so that each takes one allocation however many items it has.
    static DRAFTS: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

#[inline]
fn add_ietf<'a>(
    standings: impl Iterator<Item = Standing<'a>>,
    [remaining_key, wait_key]: [&[u8; 2]; 2],
    headers: &mut HeaderMap,
) -> Option<()> {
    DRAFTS.with_borrow_mut(|[policies, text]| {
        let (mut sole_policy, mut digits) = (None, itoa::Buffer::new());
        policies.clear();
        text.clear();
        for standing in standings {
            let (policy, remaining) = (&standing.policy, standing.remaining.min(MAX_INTEGER));
            sole_policy = text.is_empty().then(|| policy.item.clone());
            if !text.is_empty() {
                policies.extend_from_slice(b", ");
                text.extend_from_slice(b", ");
            }
            policies.extend_from_slice(policy.item.as_bytes());
            text.extend_from_slice(policy.opening());
            text.extend_from_slice(remaining_key);
            text.extend_from_slice(digits.format(remaining).as_bytes());
            if standing.comes_back_in_time() {
                let wait = (standing.wait).unwrap_or_else(|| standing.limit.reset_after());
                text.push(b';');
                text.extend_from_slice(wait_key);
                text.extend_from_slice(digits.format(whole_seconds(wait)).as_bytes());
            }
        }
        let value = |draft: &[u8]| {
            HeaderValue::from_bytes(draft)
                .ok()
                .filter(|it| !it.is_empty())
        };
        let policies = sole_policy.or_else(|| value(policies))?;
        headers.try_append(RATE_LIMIT_POLICY, policies).ok()?;
        headers.try_append(RATE_LIMIT, value(text)?).ok()?;
        Some(())
    })
}

/// These headers have room for one limit: one that refused, or else the one with the least left,
/// and then the longest wait.
fn add_x<'a>(standings: impl Iterator<Item = Standing<'a>>, headers: &mut HeaderMap) -> Option<()> {
    let timed =
        standings.filter(|standing| standing.limit.refused() || standing.comes_back_in_time());
    let tightest = timed.min_by_key(
        |Standing {
             limit, remaining, ..
         }| { (!limit.refused(), *remaining, Reverse(limit.reset_at())) },
    )?;
    let Standing {
        limit, remaining, ..
    } = tightest;
    let said = headers
        .get(X_REMAINING)
        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    let is_refused_further_in = said.is_some() && headers.contains_key(RETRY_AFTER);
    if !is_refused_further_in && said.is_none_or(|said| remaining < said) {
        let reset = whole_seconds(limit.reset_at().as_duration().unsigned_abs());
        headers.try_insert(X_LIMIT, limit.limit().into()).ok()?;
        headers.try_insert(X_REMAINING, remaining.into()).ok()?;
        match tightest.comes_back_in_time() {
            true => headers.try_insert(X_RESET, reset.into()).ok()?,
            false => headers.remove(X_RESET),
        };
    }
    Some(())
}
