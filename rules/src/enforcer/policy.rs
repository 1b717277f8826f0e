//! A rate or a quota as the `RateLimit-Policy` header describes it.

use std::borrow::Cow;
use std::collections::HashSet;

use counterstore::{Algorithm, Limit, Rate};
use http::HeaderValue;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::rules;

/// The largest integer in a structured field (RFC 9651).
pub(super) const MAX_INTEGER: u64 = 999_999_999_999_999;

/// What a structured field's string cannot hold as it is, and the colon that comes before a rate.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%').add(b':');

#[derive(Clone, Debug)]
pub(super) struct Policy {
    name_len: usize,
    /// `"name";q=100;w=60`
    pub(super) item: HeaderValue,
}

impl Policy {
    /// `is_one_of_several` rates under that name, which then have to be told apart.
    pub(super) fn of(limit: &Limit, is_one_of_several: bool) -> Self {
        match limit.rate() {
            Some(rate) => Self::of_rate(limit.name(), rate, is_one_of_several),
            None => Self::new(escape(limit.name()), limit.limit(), ""),
        }
    }

    fn of_rate(name: &str, rate: Rate, is_one_of_several: bool) -> Self {
        let name = match is_one_of_several {
            true => format!("{}:{rate}", escape(name)),
            false => escape(name),
        };
        if rate.algorithm() == Algorithm::InFlight {
            return Self::new(name, rate.amount(), ";qu=\"concurrent-requests\"");
        }
        // A window is whole seconds, so `5/100ms` is told as the ten periods that make one.
        let millis = rate.period().as_millis();
        let periods =
            (1..1000_u16).find(|&periods| (millis * u128::from(periods)).is_multiple_of(1000));
        let periods = periods.unwrap_or(1000);
        let window = format!(";w={}", millis * u128::from(periods) / 1000);
        Self::new(name, rate.amount().saturating_mul(periods.into()), &window)
    }

    fn new(name: String, quota: u64, rest: &str) -> Self {
        let item = format!("\"{name}\";q={}{rest}", quota.min(MAX_INTEGER)).try_into();
        Self {
            item: item.expect("an escaped name and a rate are plain ASCII"),
            name_len: name.len(),
        }
    }

    pub(super) fn name(&self) -> &str {
        str::from_utf8(&self.item.as_bytes()[1..=self.name_len]).unwrap_or_default()
    }

    /// `"name";`
    #[inline]
    pub(super) fn opening(&self) -> &[u8] {
        &self.item.as_bytes()[..self.name_len + 3]
    }
}

fn escape(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// The policies of one limit's own rates and of its plans', spelled ahead of the requests. They are
/// in the order of their amounts, each with whether it is one of several.
#[derive(Debug)]
pub(super) struct Policies(Vec<(Rate, bool, Policy)>);

impl Policies {
    pub(super) fn new(limit: &rules::Limit) -> Self {
        let plans = limit.plans.iter().map(|plan| &plan.rates[..]);
        let mut distinct = HashSet::new();
        for rates in plans.chain([&[][..]]).map(|plan| limit.rates_on(plan)) {
            distinct.extend(rates.iter().map(|&rate| (rate, rates.len() > 1)));
        }
        let spell = |(rate, several)| {
            (
                rate,
                several,
                Policy::of_rate(&limit.rule.name, rate, several),
            )
        };
        let mut policies: Vec<_> = distinct.into_iter().map(spell).collect();
        policies.sort_unstable_by_key(|(rate, ..)| rate.amount());
        Self(policies)
    }

    #[inline]
    pub(super) fn get(&self, limit: &Limit, is_one_of_several: bool) -> Cow<'_, Policy> {
        let spelled = limit.rate().and_then(|wanted| {
            let start = (self.0).partition_point(|(rate, ..)| rate.amount() < wanted.amount());
            let mut alike =
                (self.0[start..].iter()).take_while(|(rate, ..)| rate.amount() == wanted.amount());
            alike.find(|(rate, several, _)| *rate == wanted && *several == is_one_of_several)
        });
        match spelled {
            Some((.., policy)) => Cow::Borrowed(policy),
            None => Cow::Owned(Policy::of(limit, is_one_of_several)),
        }
    }
}
