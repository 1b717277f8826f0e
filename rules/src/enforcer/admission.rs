//! An admitted request, as its handler and its adapter see it.

use std::mem;
use std::sync::Arc;

use counterstore::{Decision, Limit, Reservation};
use http::{HeaderMap, Response};
use tokio::runtime::Handle;

use super::bound::Bound;
use super::charge::{Charge, Part, Source};
use super::headers;
use crate::run_to_end::run_to_end;
use crate::{LOG, Refund, grpc};

/// What a request was charged. Every request that the limits let through has one in its extensions.
///
/// The request is over when its response has been sent or abandoned, and the last clone of this is
/// dropped. Its costs are settled then, and its places under `at once` are given up. So move a
/// clone into the stream, task or WebSocket that does the work, and keep none for longer.
///
/// ```
/// use axum::Extension;
/// use counterstore_http::Admission;
///
/// async fn summarise(Extension(admission): Extension<Admission>, text: String) -> &'static str {
///     admission.set_cost("tokens", text.split_whitespace().count() as u64);
///     match admission.limits().find(|limit| limit.used() > limit.limit() / 5 * 4) {
///         Some(_) => "Done. You have used over 80% of an allowance.",
///         None => "Done.",
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Admission(Arc<Held>);

#[derive(Debug)]
pub(super) struct Held {
    /// The rules that admitted the request, whichever are in force by its end.
    pub(super) bound: Arc<Bound>,
    /// `None` if nothing applied.
    pub(super) enforced: Option<Charge>,
    pub(super) observed: Vec<Charge>,
    /// That of a layer further out.
    pub(super) outer: Option<Admission>,
}

impl Admission {
    /// The decision that admitted the request. It is `None` if no rule or quota applied to it. Of
    /// several layers, it is that of the innermost that made one.
    pub fn decision(&self) -> Option<&Decision> {
        self.layers()
            .find_map(|held| Some(&held.enforced.as_ref()?.decision))
    }

    /// How each rate and quota stood once the request was charged. It leaves out duplicate guards,
    /// and what is not known because the store failed.
    pub fn limits(&self) -> impl Iterator<Item = &Limit> {
        let charges = self.layers().filter_map(|held| held.enforced.as_ref());
        charges.flat_map(|charge| {
            let limits = charge.decision.limits().iter();
            limits.filter(|limit| limit.is_known() && !charge.parts[limit.part()].is_guard())
        })
    }

    /// Sets what the request has really cost so far under the limit or quota called `name`, in
    /// place of what it was charged on arrival. It makes no store call, so call it as often as the
    /// cost grows. More than the allowance has left is recorded too.
    ///
    /// It does nothing if the request was not charged under that name, as on an unlimited plan.
    pub fn set_cost(&self, name: &str, cost: u64) {
        for part in self.parts_called(name).filter(|part| !part.is_guard()) {
            part.set_cost(cost);
        }
    }

    pub(super) fn has_spent(&self, quota: &str) -> bool {
        self.parts_called(quota)
            .any(|part| matches!(part.source, Source::Quota(_)))
    }

    fn parts_called<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Part> {
        let charges = self.layers().flat_map(Held::charges);
        charges.flat_map(move |charge| charge.parts_called(name))
    }

    fn layers(&self) -> impl Iterator<Item = &Held> {
        std::iter::successors(Some(&*self.0), |held| Some(&*held.outer.as_ref()?.0))
    }
}

impl Held {
    #[inline]
    fn charges(&self) -> impl Iterator<Item = &Charge> {
        self.enforced.iter().chain(&self.observed)
    }

    /// As `charges().any(..)`, which compiles to several times as much.
    #[inline]
    fn any(&self, is_so: impl Fn(&Charge) -> bool) -> bool {
        self.enforced.as_ref().is_some_and(&is_so) || self.observed.iter().any(is_so)
    }

    fn take_reservations(&mut self) -> Vec<Reservation> {
        let charges = self
            .enforced
            .take()
            .into_iter()
            .chain(mem::take(&mut self.observed));
        charges
            .filter_map(|charge| charge.into_reservation(&self.bound.store))
            .collect()
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if self.any(Charge::is_unsettled) {
            // The last clone may end on a worker's own thread, and the store may need tokio.
            let runtime = Handle::try_current()
                .ok()
                .or_else(|| self.bound.runtime().cloned());
            let _inside = runtime.as_ref().map(Handle::enter);
            drop(self.take_reservations());
        }
    }
}

/// An adapter's hold on an admitted request. Dropping it ends the request as it stands.
#[derive(Debug)]
#[must_use]
pub struct Pass {
    held: Arc<Held>,
}

impl Pass {
    #[inline]
    pub(super) fn new(held: Held) -> Self {
        Self {
            held: Arc::new(held),
        }
    }

    /// What goes in the request's extensions, for the handler.
    #[inline]
    pub fn admission(&self) -> Admission {
        Admission(self.held.clone())
    }

    /// Makes the refunds that `response` has earned, and adds the headers. The refunds come
    /// first, so that a client that retries at once finds them made.
    #[inline]
    pub async fn answer<B>(&self, response: &mut Response<B>) {
        let failed = self.refunds_failures()
            && grpc::status(response.headers())
                .unwrap_or(response.status())
                .is_server_error();
        let mark = response.extensions().get::<Refund>();
        if failed || mark.is_some() {
            self.refund(failed, mark.cloned()).await;
        }
        if let Some(Charge {
            decision,
            parts,
            next,
            ..
        }) = &self.held.enforced
            && headers::is_the_stores(decision)
        {
            let standings = headers::standings(
                &self.held.bound,
                decision,
                parts,
                next.as_deref(),
                self.is_done(),
            );
            headers::advertise(
                self.held.bound.rules.headers,
                standings,
                response.headers_mut(),
            );
        }
    }

    /// Whether anything is left for [`end`](Self::end) to do after `response` has been answered.
    /// If not, its body need not be watched.
    #[inline]
    pub fn outlasts<B>(&self, response: &Response<B>) -> bool {
        self.held.any(|charge| charge.receipt.is_some())
            && (!self.is_done()
                || self.held.any(Charge::is_unsettled)
                || self.refunds_failures() && grpc::awaits_trailers(response.headers()))
    }

    /// Settles the request, given any trailers that ended its response. Drop the response's body
    /// first, and send its last bytes afterwards: the client's next request then finds this done.
    pub fn end(self, trailers: Option<&HeaderMap>) -> impl Future<Output = ()> + Send + use<> {
        let failed = trailers
            .and_then(grpc::status)
            .is_some_and(|status| status.is_server_error());
        run_to_end(async move {
            if failed {
                self.refund(true, None).await;
            }
            // Otherwise the handler's work goes on, and the last of its clones settles.
            let reservations = Arc::into_inner(self.held).map(|mut held| held.take_reservations());
            for reservation in reservations.into_iter().flatten() {
                if let Err(error) = reservation.finish().await {
                    tracing::warn!(target: LOG, %error, "a request could not be settled at its end");
                }
            }
        })
    }

    /// Whether the handler has let go of its admission, and so can set no more costs.
    #[inline]
    fn is_done(&self) -> bool {
        Arc::strong_count(&self.held) == 1
    }

    #[inline]
    fn refunds_failures(&self) -> bool {
        self.held
            .any(|charge| charge.parts.iter().any(|part| part.refunds_failure))
    }

    fn refund(&self, failed: bool, mark: Option<Refund>) -> impl Future<Output = ()> + use<> {
        let held = self.held.clone();
        run_to_end(async move {
            let is_due = |part: &Part, name: &str| {
                failed && part.refunds_failure
                    || mark.as_ref().is_some_and(|mark| mark.covers(name))
            };
            for charge in held.charges() {
                charge.refund(&held.bound.store, is_due).await;
            }
        })
    }
}
