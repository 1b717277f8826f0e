//! The response to a request that a rule refused.

use axum::response::Response;
use counterstore::Decision;
use http::StatusCode;
use http::header::RETRY_AFTER;

use super::headers::{Standing, whole_seconds};
use super::judge::Refusal;
use super::{Enforcer, Meter};
use crate::{Denied, RequestHead, problem};

/// The problem type that the RateLimit draft registers.
const QUOTA_EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";

/// A request that a rule refused, as [`LimitLayer::on_denial`](super::LimitLayer::on_denial) sees it.
#[derive(Debug)]
pub struct Denial<'a> {
    request: RequestHead<'a>,
    decision: &'a Decision,
    refused: Vec<&'a Meter>,
}

impl Denial<'_> {
    /// The request, without its body.
    pub fn request(&self) -> RequestHead<'_> {
        self.request
    }

    /// 409 for a duplicate, and otherwise 429.
    ///
    /// A duplicate is reported even if a limit refused too: a double click on the day's last
    /// paid check should hear that the first click counted.
    pub fn status(&self) -> StatusCode {
        match self.guard() {
            Some(_) => StatusCode::CONFLICT,
            None => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    /// The name of the guard that refused, or else of the limit with the longest wait.
    pub fn rule(&self) -> &str {
        let guard = self.guard().map(|guard| guard.rule.as_str());
        guard.or(self.decision.refused_by()).unwrap_or_default()
    }

    /// The seconds until every rule admits the request, rounded up. It is `None` if a rate of
    /// zero never will.
    pub fn retry_after(&self) -> Option<u64> {
        self.decision.retry_after().map(whole_seconds)
    }

    fn guard(&self) -> Option<&Meter> {
        self.refused
            .iter()
            .copied()
            .find(|meter| meter.policy.is_none())
    }

    pub(super) fn problem(&self) -> Response {
        let status = self.status();
        if self.guard().is_some() {
            return problem::problem(status, "An identical request was received a moment ago.");
        }
        let rule = self.rule();
        let detail = match self.retry_after() {
            Some(seconds) => format!("The limit {rule} is used up. Try again in {seconds} s."),
            None => format!("The limit {rule} admits no requests."),
        };
        let policies = self
            .refused
            .iter()
            .filter_map(|meter| meter.policy.as_ref());
        let mut members = problem::members(status, &detail);
        members["type"] = QUOTA_EXCEEDED.into();
        members["violated-policies"] = policies.map(|policy| policy.name.as_str()).collect();
        problem::respond(status, members)
    }
}

impl Enforcer {
    #[inline(never)]
    pub(super) fn deny(
        &self,
        request: RequestHead<'_>,
        decision: &Decision,
        standings: &[Standing],
    ) -> Refusal {
        let limits = decision.limits().iter().zip(standings);
        let refused = limits.filter(|(limit, _)| limit.refused());
        let refused = refused
            .map(|(_, standing)| &self.meters[standing.meter])
            .collect();
        let denial = Denial {
            request,
            decision,
            refused,
        };

        let mut response = (self.on_denial.0)(&denial);
        if let Some(seconds) = denial.retry_after() {
            response
                .headers_mut()
                .entry(RETRY_AFTER)
                .or_insert(seconds.into());
        }
        self.advertise(standings, response.headers_mut());
        response.extensions_mut().insert(Denied);
        Box::new(response)
    }
}
