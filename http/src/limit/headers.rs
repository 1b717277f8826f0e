//! The headers that tell a client how its limits stand.

use std::time::Duration;

use counterstore::{Decision, Rate};
use http::{HeaderMap, HeaderName, HeaderValue};
use smallstr::SmallString;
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
        let name = match rule.rates.len() {
            1 => rule.name.clone(),
            _ => format!("{}:{rate}", rule.name),
        };
        let (quota, window) = (rate.amount().min(MAX_INTEGER), whole_seconds(rate.period()));
        let item = format!("\"{name}\";q={quota};w={window}").try_into();
        Self {
            standing_start: format!("\"{name}\";a="),
            item: item.expect("a checked name and a rate are plain ASCII"),
            name,
        }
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
    #[inline]
    pub(super) fn standings(
        &self,
        decision: &Decision,
        meters: impl Iterator<Item = usize>,
    ) -> Standings {
        let mut standings = Standings::new();
        if decision.store_failure().is_some() {
            return standings;
        }
        for (limit, meter) in decision.limits().iter().zip(meters) {
            let reset = match self.headers {
                Headers::XRateLimit => limit.reset_at().as_duration().unsigned_abs(),
                _ => limit.retry_after().unwrap_or_else(|| limit.reset_after()),
            };
            standings.push(Standing {
                meter,
                limit: limit.limit(),
                remaining: limit.remaining(),
                reset: whole_seconds(reset),
            });
        }
        standings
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
    advertised: impl Iterator<Item = (&'a Policy, &'a Standing)> + Clone,
    headers: &mut HeaderMap,
) -> Option<()> {
    let mut items = advertised.clone().map(|(policy, _)| &policy.item);
    let policies = match (items.next()?, items.next()) {
        (only, None) => only.clone(),
        (first, Some(second)) => {
            let mut list = SmallVec::<[u8; 192]>::from_slice(first.as_bytes());
            for item in std::iter::once(second).chain(items) {
                list.extend_from_slice(b", ");
                list.extend_from_slice(item.as_bytes());
            }
            HeaderValue::from_bytes(&list).ok()?
        }
    };
    let (mut list, mut digits) = (SmallString::<[u8; 128]>::new(), itoa::Buffer::new());
    for (policy, standing) in advertised {
        if !list.is_empty() {
            list.push_str(", ");
        }
        list.push_str(&policy.standing_start);
        list.push_str(digits.format(standing.remaining.min(MAX_INTEGER)));
        list.push_str(";w=");
        list.push_str(digits.format(standing.reset));
    }
    headers.try_append(RATE_LIMIT_POLICY, policies).ok()?;
    headers
        .try_append(RATE_LIMIT, HeaderValue::from_str(&list).ok()?)
        .ok()?;
    Some(())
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
