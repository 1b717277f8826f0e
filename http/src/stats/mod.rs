//! The layer that counts and logs calls.

mod record;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use counterstore::stats::Stats;
use http::{Request, Response};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::Rules;
use record::{Record, Recorder};

/// Counts every call in some [`Stats`], and writes one `tracing` record for it, at the level INFO
/// and with the target `counterstore_http::call`.
///
/// A call fails if its status is 5xx, it panics, or its response has a [`Failure`](crate::Failure).
/// Add this layer after the [`LimitLayer`](crate::LimitLayer), which makes it the outer one, so that
/// it sees the denials.
#[derive(Clone, Debug)]
pub struct StatsLayer(Arc<Recorder>);

impl StatsLayer {
    /// Records in `stats`. From `rules` it takes only how a client's address is found.
    pub fn new(rules: &Rules, stats: Stats) -> Self {
        Self(Arc::new(Recorder {
            stats,
            clients: rules.clients.clone(),
        }))
    }
}

impl<S> Layer<S> for StatsLayer {
    type Service = StatsService<S>;

    fn layer(&self, inner: S) -> StatsService<S> {
        StatsService {
            inner,
            recorder: self.0.clone(),
        }
    }
}

/// A service behind a [`StatsLayer`].
#[derive(Clone, Debug)]
pub struct StatsService<S> {
    inner: S,
    recorder: Arc<Recorder>,
}

impl<S, In, Out> Service<Request<In>> for StatsService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = StatsFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let mut record = Record::start(self.recorder.clone(), &request);
        let response = noting_panics(&mut record, || self.inner.call(request));
        StatsFuture { response, record }
    }
}

pin_project! {
    /// The response of a [`StatsService`].
    pub struct StatsFuture<F> {
        #[pin]
        response: F,
        record: Record,
    }
}

impl<F, Out, E> Future for StatsFuture<F>
where
    F: Future<Output = Result<Response<Out>, E>>,
{
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let result = ready!(noting_panics(this.record, || this.response.poll(context)));
        match &result {
            Ok(response) => this
                .record
                .answered(response.status(), response.extensions()),
            Err(_) => this.record.failed("the service returned an error"),
        }
        Poll::Ready(result)
    }
}

impl<F> fmt::Debug for StatsFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatsFuture").finish_non_exhaustive()
    }
}

/// The panic goes on afterwards, so the server treats it as it would without this layer.
fn noting_panics<T>(record: &mut Record, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        record.failed(&format!("panicked: {}", panic_message(&*panic)));
        resume_unwind(panic)
    })
}

fn panic_message(panic: &dyn Any) -> &str {
    let formatted = panic.downcast_ref().map(String::as_str);
    formatted
        .or(panic.downcast_ref().copied())
        .unwrap_or("no message")
}
