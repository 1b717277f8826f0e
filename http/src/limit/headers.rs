//! The headers that tell a client how its limits stand.

use std::time::Duration;

use axum::body::Bytes;
use counterstore::{Decision, Limit, Rate};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use smallvec::SmallVec;

use super::Enforcer;
use crate::Headers;
use crate::rules::Rule;

const RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATE_LIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const X_LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const X_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const X_RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// The largest integer in a structured field (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// What a structured field's string cannot hold as it is, and the colon that comes before a rate.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%').add(b':');

/// One rate of a limit, as clients see it.
#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub(super) name: String,
    /// `"name";a=`
    standing_start: String,
    /// `"name";q=100;w=60`
    item: HeaderValue,
}

impl Policy {
    pub(super) fn new(rule: &Rule, rate: &Rate) -> Self {
        let name = utf8_percent_encode(&rule.name, ESCAPED);
        let name = match rule.rates.len() {
            1 => name.to_string(),
            _ => format!("{name}:{rate}"),
        };
        let (quota, window) = (rate.amount().min(MAX_INTEGER), whole_seconds(rate.period()));
        let item = format!("\"{name}\";q={quota};w={window}").try_into();
        Self {
            standing_start: format!("\"{name}\";a="),
            item: item.expect("an escaped name and a rate are plain ASCII"),
            name,
        }
    }

    /// `"name";a=50;w=30`, in an allocation of its exact size, which a header takes over as it is.
    #[inline]
    fn describe(&self, standing: &Standing) -> Vec<u8> {
        let (mut remaining, mut reset) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (remaining, reset) = (
            remaining.format(standing.remaining.min(MAX_INTEGER)),
            reset.format(standing.reset),
        );
        let pieces = [&self.standing_start, remaining, ";w=", reset];
        let mut text = Vec::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
        for piece in pieces {
            text.extend_from_slice(piece.as_bytes());
        }
        text
    }
}

/// How one meter stands after a request.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) meter: usize,
    pub(super) limit: u64,
    pub(super) remaining: u64,
    /// When there is more: in seconds from now, or in Unix time for `X-RateLimit-Reset`.
    reset: u64,
}

pub(super) type Standings = SmallVec<[Standing; 2]>;

/// Rounded up, so that a client that waits this long is not early.
#[inline]
pub(super) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}

impl Enforcer {
    /// Empty if the store failed, as nothing is known then.
    pub(super) fn standings(
        &self,
        decision: &Decision,
        meters: impl Iterator<Item = usize>,
    ) -> Standings {
        if decision.store_failure().is_some() {
            return Standings::new();
        }
        decision
            .limits()
            .iter()
            .zip(meters)
            .map(|(limit, meter)| self.standing(limit, meter))
            .collect()
    }

    #[inline]
    pub(super) fn standing(&self, limit: &Limit, meter: usize) -> Standing {
        let reset = match self.headers {
            Headers::XRateLimit => limit.reset_at().as_duration().unsigned_abs(),
            _ => limit.retry_after().unwrap_or_else(|| limit.reset_after()),
        };
        Standing {
            meter,
            limit: limit.limit(),
            remaining: limit.remaining(),
            reset: whole_seconds(reset),
        }
    }

    /// Adds to what a layer further in has said. A full map goes without.
    #[inline]
    pub(super) fn advertise(&self, standings: &[Standing], headers: &mut HeaderMap) {
        let advertised = standings
            .iter()
            .filter_map(|standing| Some((self.meters[standing.meter].policy.as_ref()?, standing)));
        match self.headers {
            Headers::Ietf => add_ietf(advertised, headers),
            Headers::XRateLimit => add_x(advertised.map(|(_, standing)| standing), headers),
            Headers::None => None,
        };
    }
}

#[inline]
fn add_ietf<'a>(
    mut advertised: impl Iterator<Item = (&'a Policy, &'a Standing)>,
    headers: &mut HeaderMap,
) -> Option<()> {
    let (policy, standing) = advertised.next()?;
    let (mut policies, mut standings) = (policy.item.clone(), policy.describe(standing));
    let mut more_policies = Vec::new();
    for (policy, standing) in advertised {
        more_policies.extend([b", ", policy.item.as_bytes()].concat());
        standings.extend(b", ");
        standings.extend(policy.describe(standing));
    }
    if !more_policies.is_empty() {
        policies = value([policies.as_bytes(), &more_policies].concat())?;
    }
    headers.try_append(RATE_LIMIT_POLICY, policies).ok()?;
    headers.try_append(RATE_LIMIT, value(standings)?).ok()?;
    Some(())
}

#[inline]
fn value(text: Vec<u8>) -> Option<HeaderValue> {
    HeaderValue::from_maybe_shared(Bytes::from(text)).ok()
}

/// These headers have room for one limit: the one with the least left, and then the longest wait.
fn add_x<'a>(standings: impl Iterator<Item = &'a Standing>, headers: &mut HeaderMap) -> Option<()> {
    let tightest =
        standings.min_by_key(|standing| (standing.remaining, u64::MAX - standing.reset))?;
    let said = headers
        .get(X_REMAINING)
        .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if said.is_none_or(|said| tightest.remaining < said) {
        headers.try_insert(X_LIMIT, tightest.limit.into()).ok()?;
        headers
            .try_insert(X_REMAINING, tightest.remaining.into())
            .ok()?;
        headers.try_insert(X_RESET, tightest.reset.into()).ok()?;
    }
    Some(())
}
