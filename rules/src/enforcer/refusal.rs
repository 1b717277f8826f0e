//! The response to a request that goes no further.

use std::borrow::Cow;
use std::time::Duration;

use counterstore::{Decision, Error, ErrorKind, Limit};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::bound::{Bound, NO_PEER, NoPeer};
use super::charge::Part;
use super::headers::{self, whole_seconds};
use crate::marks::TurnedAway;
use crate::{Denied, Failure, LOG, RequestHead, grpc};

/// The problem type that the RateLimit draft registers.
const QUOTA_EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";

/// Why a request goes no further, and what it is told. With axum, a handler can return it.
#[derive(Debug)]
#[must_use]
pub struct Refusal(Box<Details>);

#[derive(Debug)]
struct Details {
    status: StatusCode,
    detail: Cow<'static, str>,
    headers: HeaderMap,
    reason: Reason,
}

#[derive(Debug)]
enum Reason {
    Denied {
        decision: Decision,
        /// The position in the decision of the limit that the refusal names.
        named: usize,
        policies: Vec<String>,
    },
    Failed(Failure),
    BadRequest,
}

impl Refusal {
    /// A refusal that is the client's fault.
    pub(super) fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self::with(status, detail, Reason::BadRequest)
    }

    fn with(status: StatusCode, detail: impl Into<Cow<'static, str>>, reason: Reason) -> Self {
        Self(Box::new(Details {
            status,
            detail: detail.into(),
            headers: HeaderMap::new(),
            reason,
        }))
    }

    pub(super) fn denied(bound: &Bound, decision: Decision, parts: &[Part]) -> Self {
        let (standings, mut headers) = (
            || headers::standings(bound, &decision, parts, None, false),
            HeaderMap::new(),
        );
        let seconds = decision.retry_after().map(whole_seconds);
        if let Some(seconds) = seconds {
            headers.insert(RETRY_AFTER, seconds.into());
        }
        if headers::is_the_stores(&decision) {
            headers::advertise(bound.rules.headers, standings(), &mut headers);
        }
        let refused = standings().filter(|standing| standing.limit.refused());
        let policies = refused
            .map(|standing| standing.policy.name().into())
            .collect();

        let limits = decision.limits();
        let is_guard = |limit: &Limit| parts.get(limit.part()).is_some_and(Part::is_guard);
        let guard = limits
            .iter()
            .find(|limit| limit.refused() && is_guard(limit));
        let named = guard.unwrap_or(decision.tightest());
        let rule = named.name();
        let detail = match (guard, seconds, decision.limit()) {
            (Some(_), ..) => "An identical request was received a moment ago.".into(),
            (_, Some(seconds), _) => {
                format!("The limit {rule} is used up. Try again in {seconds} s.")
            }
            _ if !decision.can_never_fit() => format!("The limit {rule} is used up."),
            (.., 0) => format!("The limit {rule} admits no requests."),
            (.., most) => {
                format!("The limit {rule} admits no request that costs more than {most}.")
            }
        };
        let status = guard.map_or(StatusCode::TOO_MANY_REQUESTS, |_| StatusCode::CONFLICT);
        let reason = Reason::Denied {
            named: limits.element_offset(named).unwrap_or(0),
            decision,
            policies,
        };
        Self(Box::new(Details {
            status,
            detail: detail.into(),
            headers,
            reason,
        }))
    }

    #[cold]
    pub(super) fn failed(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidInput => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        tracing::error!(target: LOG, %error, "the limits could not be checked, and the request got {}", status.as_u16());
        let detail = "The request's limits cannot be checked at the moment.";
        Self::with(status, detail, Reason::Failed(Failure::new(error)))
    }

    pub(super) fn out_of_memory() -> Self {
        let cause = Failure::new(
            "the bodies being read for duplicate guards have used up max_buffered, or one caller's share of it",
        );
        let detail = "Too many large bodies are arriving at the moment.";
        let mut refusal = Self::with(
            StatusCode::SERVICE_UNAVAILABLE,
            detail,
            Reason::Failed(cause),
        );
        refusal.0.headers.insert(RETRY_AFTER, 1.into());
        refusal
    }

    /// The headers that its response must have, whatever its body: `Retry-After` and the limits'.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// What an `on_denial` closure is shown. It is `None` if no rule refused, and for a gRPC call,
    /// whose client understands nothing but a status.
    pub fn denial<'a>(&'a self, request: RequestHead<'a>) -> Option<Denial<'a>> {
        match &self.0.reason {
            Reason::Denied {
                decision, named, ..
            } if !grpc::is_call(request) => Some(Denial {
                request,
                decision,
                rule: decision.limits()[*named].name(),
                status: self.0.status,
            }),
            _ => None,
        }
    }

    /// The response to `request`: a problem in the form of RFC 9457, or a gRPC status.
    pub fn respond(mut self, request: RequestHead<'_>) -> Response<String> {
        if !grpc::is_call(request) {
            return self.into_problem();
        }
        let Details {
            status,
            detail,
            headers,
            reason,
        } = &mut *self.0;
        grpc::set_status(headers, *status, detail);
        if let Reason::Denied { decision, .. } = reason {
            // A negative wait tells the client not to try again.
            let millis = |wait: Duration| i64::try_from(wait.as_millis()).unwrap_or(i64::MAX);
            headers.insert(
                grpc::PUSHBACK,
                decision.retry_after().map_or(-1, millis).into(),
            );
        }
        self.complete(Response::default())
    }

    fn into_problem(mut self) -> Response<String> {
        let Details {
            status,
            detail,
            headers,
            reason,
        } = &mut *self.0;
        let violated_policies = match reason {
            Reason::Denied { policies, .. } if *status == StatusCode::TOO_MANY_REQUESTS => {
                Some(&policies[..])
            }
            _ => None,
        };
        let mut response = Response::new(problem(*status, detail, violated_policies));
        *response.status_mut() = *status;
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("application/problem+json"),
        );
        self.complete(response)
    }

    /// Gives the application's own response the [headers](Self::headers) that it lacks, and marks
    /// it for the statistics.
    pub fn complete<B>(self, mut response: Response<B>) -> Response<B> {
        let own = std::mem::replace(response.headers_mut(), self.0.headers);
        response.headers_mut().extend(own);
        let marks = response.extensions_mut();
        match self.0.reason {
            Reason::Denied { .. } => drop(marks.insert(Denied)),
            Reason::Failed(failure) => drop((marks.insert(failure), marks.insert(TurnedAway))),
            Reason::BadRequest => drop(marks.insert(TurnedAway)),
        }
        response
    }
}

/// The JSON of RFC 9457. Most of it is constant, and need not be searched for what to escape.
fn problem(status: StatusCode, detail: &str, violated_policies: Option<&[String]>) -> String {
    let mut json = String::with_capacity(256);
    json.extend([
        r#"{"type":""#,
        violated_policies.map_or("about:blank", |_| QUOTA_EXCEEDED),
        r#"","title":""#,
        status.canonical_reason().unwrap_or_default(),
        r#"","status":"#,
        status.as_str(),
        r#","detail":"#,
    ]);
    let mut json = json.into_bytes();
    // Text can always be written to memory.
    let _ = serde_json::to_writer(&mut json, detail);
    if let Some(policies) = violated_policies {
        json.extend_from_slice(br#","violated-policies":"#);
        let _ = serde_json::to_writer(&mut json, policies);
    }
    json.push(b'}');
    String::from_utf8(json).unwrap_or_default()
}

impl From<NoPeer> for Refusal {
    #[cold]
    fn from(_: NoPeer) -> Self {
        tracing::error!(target: LOG, "{NO_PEER}");
        let (detail, cause) = (
            "The server does not know the client's address.",
            Failure::new(NO_PEER),
        );
        Self::with(
            StatusCode::INTERNAL_SERVER_ERROR,
            detail,
            Reason::Failed(cause),
        )
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Refusal {
    fn into_response(self) -> axum::response::Response {
        self.into_problem().map(Into::into)
    }
}

/// A request that a rule refused, as an `on_denial` closure sees it.
#[derive(Debug)]
pub struct Denial<'a> {
    request: RequestHead<'a>,
    decision: &'a Decision,
    rule: &'a str,
    status: StatusCode,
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
        self.status
    }

    /// The name of the guard that refused, or else of the limit or quota with the longest wait.
    pub fn rule(&self) -> &str {
        self.rule
    }

    /// The seconds until every rule admits the request, rounded up. It is `None` if one never will.
    pub fn retry_after(&self) -> Option<u64> {
        self.decision.retry_after().map(whole_seconds)
    }

    /// How each limit stands.
    pub fn decision(&self) -> &Decision {
        self.decision
    }
}
