//! From the rules that a request matches to a verdict.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use futures_util::future::join_all;
use http::StatusCode;
use tokio::time::{Instant, timeout, timeout_at};

use super::admission::Held;
use super::bill::Bill;
use super::body::{self, Buffered, SMALL_BODY};
use super::bound::{Bound, Matched, NO_PEER, NoPeer, RuleId};
use super::charge::Charge;
use super::{Admission, Pass, Refusal};
use crate::subject::Subject;
use crate::{By, LOG, RequestHead, grpc};

/// How long a small body is waited for before the limits are asked whether it is worth it.
const PROMPT: Duration = Duration::from_millis(250);

/// A request whose rules have been found, and not yet charged. Each step takes the same request.
#[derive(Debug)]
#[must_use]
pub struct Inquiry {
    bound: Arc<Bound>,
    matched: Matched,
    needs_body: bool,
    body: Option<Box<Buffered>>,
}

impl Inquiry {
    #[inline]
    pub(super) fn new(bound: Arc<Bound>, request: RequestHead<'_>) -> Self {
        let mut inquiry = Self {
            matched: bound.matching(request),
            bound,
            needs_body: false,
            body: None,
        };
        inquiry.needs_body = inquiry.is_guarded() && !grpc::is_call(request);
        inquiry
    }

    /// Whether a duplicate guard applies. From its charge on, such a request must
    /// [run to its end](crate::adapter::run_to_end) even if the client hangs up, as the client's
    /// second try will be refused.
    #[inline]
    pub fn is_guarded(&self) -> bool {
        self.guards().next().is_some()
    }

    /// Whether [`read_body`](Self::read_body) has to come before [`charge`](Self::charge).
    #[inline]
    pub fn needs_body(&self) -> bool {
        self.needs_body
    }

    /// Reads the body for the guards, and returns it for the handler. `length` is the one that the
    /// request declares. It needs tokio's timers.
    ///
    /// A client that is over a limit is refused before its body takes any memory. Only a small,
    /// prompt body is read first, so that a double click on the last paid call is seen to be one.
    pub async fn read_body<E>(
        &mut self,
        request: RequestHead<'_>,
        length: Option<u64>,
        chunks: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<Bytes, Refusal> {
        let rules = &self.bound.rules;
        let max_bodies = self.guards().map(|index| rules.duplicates[index].max_body);
        let max_body = max_bodies.min().unwrap_or(0);
        let length = length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if length > Some(max_body) {
            return Err(body::too_large(max_body));
        }
        let deadline = Instant::now() + rules.body_timeout.min(counterstore::bounds::MAX_TTL);
        let mut caller = String::new();
        (self.bound).spell(&mut Subject::after(&mut caller), &[By::User], request)?;
        let mut reading = pin!(body::buffer(
            self.bound.clone(),
            caller.into(),
            chunks,
            max_body,
            length
        ));
        let prompt = match length {
            Some(..=SMALL_BODY) => timeout(PROMPT.min(rules.body_timeout), &mut reading)
                .await
                .ok(),
            _ => None,
        };
        let body = match prompt {
            Some(body) => body?,
            None => {
                self.refuse_if_used_up(request).await?;
                let too_slow = |_| {
                    Refusal::new(
                        StatusCode::REQUEST_TIMEOUT,
                        "The body took too long to arrive.",
                    )
                };
                timeout_at(deadline, reading).await.map_err(too_slow)??
            }
        };
        Ok(self.body.insert(Box::new(body)).bytes.clone())
    }

    async fn refuse_if_used_up(&self, request: RequestHead<'_>) -> Result<(), Refusal> {
        let mut bill = Bill::new(&self.bound, request);
        self.add_limits(&mut bill, request.extensions.get())?;
        let (decision, receipt) = {
            let Some(call) = bill.call() else {
                return Ok(());
            };
            // What a failure of the store means is for the charge to say.
            if !call.peek().await.is_ok_and(|peeked| !peeked.allowed()) {
                return Ok(());
            }
            // Asked for real, so that the metrics count the denial.
            call.reserve().await.map_err(Refusal::failed)?
        };
        if !decision.allowed() {
            bill.count(&decision);
            return Err(Refusal::denied(&self.bound, decision, &bill.parts));
        }
        // Room has come back meanwhile, and the request is charged once its body is there.
        let early = Charge {
            decision,
            receipt,
            parts: bill.parts,
            next: None,
        };
        early.refund(&self.bound.store, |_, _| true).await;
        if let Some(places) = early.into_reservation(&self.bound.store) {
            places.finish().await.map_err(Refusal::failed)?;
        }
        Ok(())
    }

    /// Charges all the request's rules and quotas in one store call, or none.
    #[expect(
        clippy::manual_async_fn,
        reason = "an async fn would hold each argument twice"
    )]
    #[inline]
    pub fn charge(self, request: RequestHead<'_>) -> impl Future<Output = Result<Pass, Refusal>> {
        async move {
            let outer = request.extensions.get::<Admission>();
            let mut bill = Bill::new(&self.bound, request);
            self.add_limits(&mut bill, outer)?;
            for index in self.guards() {
                bill.add_guard(index, self.body.as_ref().map_or(&[], |body| &body.bytes))?;
            }
            let enforced = bill.charge().await?;
            let observed = match self.limits(true).next() {
                Some(_) => Box::pin(self.observe_all(request)).await,
                None => Vec::new(),
            };
            Ok(Pass::new(Held {
                enforced,
                observed,
                outer: outer.cloned(),
                bound: self.bound,
            }))
        }
    }

    /// Adds the enforced limits and the quotas. Of several layers, the first to see a quota charges it.
    #[inline]
    fn add_limits(&self, bill: &mut Bill<'_>, outer: Option<&Admission>) -> Result<(), NoPeer> {
        for index in self.limits(false) {
            bill.add_limit(index)?;
        }
        bill.add_quotas(outer);
        Ok(())
    }

    /// Each in a call of its own, since one refusal cancels a whole call.
    async fn observe_all(&self, request: RequestHead<'_>) -> Vec<Charge> {
        let observers: Vec<_> = self
            .limits(true)
            .map(|index| self.observe(index, request))
            .collect();
        join_all(observers).await.into_iter().flatten().collect()
    }

    async fn observe(&self, index: usize, request: RequestHead<'_>) -> Option<Charge> {
        let rule = &self.bound.rules.limits[index].rule.name;
        let mut bill = Bill::new(&self.bound, request);
        if bill.add_limit(index).is_err() {
            tracing::error!(target: LOG, rule, "{NO_PEER}");
        }
        let reserved = bill.call()?.reserve().await;
        if let Ok((decision, _)) = &reserved {
            bill.count(decision);
        }
        match reserved {
            Ok((decision, receipt)) if decision.allowed() => {
                return Some(Charge {
                    decision,
                    receipt,
                    parts: bill.parts,
                    next: None,
                });
            }
            Ok(_) => {
                let subject = bill.subject(&bill.parts[0]);
                tracing::warn!(target: LOG, rule, subject, "a limit that only observes would have refused")
            }
            Err(error) => {
                tracing::warn!(target: LOG, rule, %error, "a limit that only observes could not count")
            }
        }
        None
    }

    #[inline]
    fn limits(&self, observe_only: bool) -> impl Iterator<Item = usize> {
        self.matched.iter().filter_map(move |id| match *id {
            RuleId::Limit(index) if self.bound.rules.limits[index].observe_only == observe_only => {
                Some(index)
            }
            _ => None,
        })
    }

    #[inline]
    fn guards(&self) -> impl Iterator<Item = usize> {
        self.matched.iter().filter_map(|id| match *id {
            RuleId::Guard(index) => Some(index),
            RuleId::Limit(_) => None,
        })
    }
}
