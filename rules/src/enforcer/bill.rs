//! What a request is to be charged in one store call: by which rules and quotas, as whom, and how much.

use std::mem;

use counterstore::{Call, Decision, Rate};

use super::bound::{Bound, NoPeer, RuleId, terms};
use super::charge::{Charge, Part, Parts, Source};
use super::{Admission, Refusal, fingerprint, headers};
use crate::request::Spending;
use crate::subject::Subject;
use crate::{By, RequestHead, Terms};

pub(super) struct Bill<'a> {
    bound: &'a Bound,
    request: RequestHead<'a>,
    terms: Option<&'a Terms>,
    /// What the guards compare.
    body: &'a [u8],
    /// Those of all the parts, end to end.
    subjects: String,
    pub(super) parts: Parts,
}

impl<'a> Bill<'a> {
    #[inline]
    pub(super) fn new(bound: &'a Bound, request: RequestHead<'a>) -> Self {
        Self {
            bound,
            request,
            terms: terms(request),
            body: &[],
            subjects: String::with_capacity(128),
            parts: Parts::new(),
        }
    }

    /// Adds the limit at `index`, unless the caller's plan is unlimited.
    #[inline]
    pub(super) fn add_limit(&mut self, index: usize) -> Result<(), NoPeer> {
        if self.plan(index) == [Rate::UNLIMITED] {
            return Ok(());
        }
        let limit = &self.bound.rules.limits[index];
        let own_cost = self
            .terms
            .and_then(|terms| terms.cost_for(&limit.rule.name));
        self.add_rule(
            RuleId::Limit(index),
            &limit.by,
            own_cost.unwrap_or(limit.cost),
        )
    }

    pub(super) fn add_guard(&mut self, index: usize, body: &'a [u8]) -> Result<(), NoPeer> {
        self.body = body;
        self.add_rule(RuleId::Guard(index), &[By::User], 1)
    }

    #[inline]
    fn add_rule(&mut self, id: RuleId, by: &[By], cost: u64) -> Result<(), NoPeer> {
        let mut subject = Subject::after(&mut self.subjects);
        self.bound.spell(&mut subject, by, self.request)?;
        let mut part = Part::new(Source::Rule(id), subject.finish(), cost);
        part.refunds_failure = self.bound.rule(id).refund_on_5xx;
        self.parts.push(part);
        Ok(())
    }

    /// Adds the quotas in the request's terms, but for those that `outer` has charged already.
    #[inline]
    pub(super) fn add_quotas(&mut self, outer: Option<&Admission>) {
        for (index, spending) in self.quotas().iter().enumerate() {
            if !outer.is_some_and(|outer| outer.has_spent(spending.quota.name())) {
                let start = self.subjects.len();
                self.subjects.push_str(&spending.subject);
                let subject = start..self.subjects.len();
                self.parts
                    .push(Part::new(Source::Quota(index), subject, spending.cost));
            }
        }
    }

    /// Charges all the parts, or none. There is no charge if there are no parts.
    #[inline]
    pub(super) async fn charge(&mut self) -> Result<Option<Charge>, Refusal> {
        let (decision, receipt, next) = {
            let Some(call) = &self.call() else {
                return Ok(None);
            };
            let (decision, receipt) = call.reserve().await.map_err(Refusal::failed)?;
            self.count(&decision);
            if !decision.allowed() {
                return Err(Refusal::denied(self.bound, decision, &self.parts));
            }
            let next = match headers::needs_next_fit(self.bound.rules.headers, &decision) {
                true => Box::pin(call.peek()).await.ok().map(Box::new),
                false => None,
            };
            (decision, receipt, next)
        };
        Ok(Some(Charge {
            decision,
            receipt,
            parts: mem::take(&mut self.parts),
            next,
        }))
    }

    /// The call that charges all the parts, if there are any.
    #[inline]
    pub(super) fn call(&self) -> Option<Call<'_>> {
        let call_for = |part| self.call_for(part).cost(part.reserved);
        let (first, others) = self.parts.split_first()?;
        Some(others.iter().map(call_for).fold(call_for(first), Call::and))
    }

    /// The call for one of the parts, at a cost of 1.
    #[inline]
    pub(super) fn call_for(&self, part: &Part) -> Call<'_> {
        let subject = self.subject(part);
        let (mut call, plan) = match part.source {
            Source::Rule(RuleId::Limit(index)) => {
                (self.bound.limiters[index].call(subject), self.plan(index))
            }
            Source::Rule(RuleId::Guard(index)) => return self.call_for_guard(index, subject),
            Source::Quota(index) => (self.quotas()[index].quota.call(subject), &[][..]),
        };
        if !plan.is_empty() {
            call = call.plan(plan);
        }
        if let Some(zone) = self.terms.and_then(|terms| terms.zone.as_ref()) {
            call = call.time_zone(zone);
        }
        call
    }

    fn call_for_guard(&self, index: usize, caller: &str) -> Call<'_> {
        let scope = fingerprint::scope(self.request, &self.bound.identifying_headers);
        let payload = fingerprint::payload(self.request.headers, self.body);
        self.bound.guards[index].call(&scope, caller, &payload)
    }

    /// Tells the statistics of an admission by all the parts, or of a refusal by each that refused.
    #[inline]
    pub(super) fn count(&self, decision: &Decision) {
        let Some(stats) = self.bound.stats().get() else {
            return;
        };
        for (position, part) in self.parts.iter().enumerate() {
            let mut limits = decision.limits().iter();
            if !decision.allowed()
                && !limits.any(|limit| limit.part() == position && limit.refused())
            {
                continue;
            }
            let counter = match part.source {
                Source::Rule(id) => self.bound.counter(id, stats),
                Source::Quota(index) => &stats.rule(self.quotas()[index].quota.name()),
            };
            match decision.allowed() {
                true => counter.admitted(),
                false => counter.refused(self.subject(part)),
            }
        }
    }

    #[inline]
    pub(super) fn subject(&self, part: &Part) -> &str {
        &self.subjects[part.subject.clone()]
    }

    #[inline]
    fn quotas(&self) -> &'a [Spending] {
        self.terms.map_or(&[], |terms| &terms.quotas)
    }

    /// The caller's rates under the limit at `index`. Without a plan there are none.
    #[inline]
    fn plan(&self, index: usize) -> &'a [Rate] {
        let plan = self.terms.and_then(|terms| {
            let limit = &self.bound.rules.limits[index];
            (terms.rates_for(&limit.rule.name)).or_else(|| limit.plan(terms.plan.as_ref()?))
        });
        plan.unwrap_or_default()
    }
}
