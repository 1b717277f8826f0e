//! The layer that enforces rules.

use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

use axum::BoxError;
use axum::body::{Body, Bytes, HttpBody};
use axum::response::{IntoResponse, Response};
use counterstore::Store;
use counterstore_rules::adapter::{Inquiry, Pass, run_to_end};
use counterstore_rules::{Denial, Enforcer, Refusal, RequestHead, Rules};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use http::Request;
use http_body_util::{BodyExt, BodyStream, Full};
use tower_layer::Layer;
use tower_service::Service;

use crate::body::until_end;

/// Holds requests to the limits and duplicate guards of some [`Rules`].
///
/// All the rules that match a request are charged together, or none is. A request over a limit
/// gets 429 and a duplicate gets 409, and neither reaches the service. A gRPC call gets
/// `RESOURCE_EXHAUSTED` or `ALREADY_EXISTS` instead.
///
/// ```
/// use axum::{Router, routing::get};
/// use counterstore_http::{By, LimitLayer, LimitRule, Rules};
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let rules = Rules::builder()
///     .limit(LimitRule::new("per-ip", [By::Ip]).rate("10/s burst 20"))
///     .build()?;
/// let limits = LimitLayer::new(&rules, counterstore::open("memory://").await?)?;
///
/// let app: Router = Router::new().route("/", get(|| async { "hello" })).layer(limits);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct LimitLayer {
    enforcer: Enforcer,
    on_denial: OnDenial,
}

impl LimitLayer {
    /// Enforces `rules`, counting in `store`. It does not touch the store yet.
    ///
    /// To change the rules while the service runs, make the layer `from` an [`Enforcer`].
    pub fn new(rules: &Rules, store: Store) -> counterstore::Result<Self> {
        Enforcer::new(rules, store).map(Self::from)
    }

    /// Replaces the response to a denied request, unless it is a gRPC call. `Retry-After` and the
    /// limits' headers are still added, and it still counts as a denial.
    #[must_use]
    pub fn on_denial<R: IntoResponse>(
        mut self,
        respond: impl Fn(&Denial<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.on_denial = OnDenial(Some(Arc::new(move |denial| {
            respond(denial).into_response()
        })));
        self
    }
}

impl From<Enforcer> for LimitLayer {
    fn from(enforcer: Enforcer) -> Self {
        Self {
            enforcer,
            on_denial: OnDenial(None),
        }
    }
}

impl<S> Layer<S> for LimitLayer {
    type Service = LimitService<S>;

    fn layer(&self, inner: S) -> LimitService<S> {
        LimitService {
            inner,
            layer: self.clone(),
        }
    }
}

/// A service behind a [`LimitLayer`].
///
/// It takes and returns any body, and passes both on as axum's `Body`, which is one type for all.
/// A refusal is a response: the errors are the inner service's own.
#[derive(Clone, Debug)]
pub struct LimitService<S> {
    inner: S,
    layer: LimitLayer,
}

impl<S, In, Out> Service<Request<In>> for LimitService<S>
where
    S: Service<Request<Body>, Response = Response<Out>, Future: Send, Error: Send>
        + Clone
        + Send
        + 'static,
    In: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    #[inline]
    fn call(&mut self, request: Request<In>) -> Self::Future {
        let mut inquiry = self.layer.enforcer.inquire((&request).into());
        let on_denial = self.layer.on_denial.clone();
        // The service that is ready goes along, and its clone stays.
        let clone = self.inner.clone();
        let inner = mem::replace(&mut self.inner, clone);
        if !inquiry.is_guarded() {
            // `Box::pin` would build the future on the stack, and then copy all of it.
            let boxed = Box::write(Box::new_uninit(), serve(inner, inquiry, request, on_denial));
            return Box::into_pin(boxed);
        }
        Box::pin(async move {
            let (head, body) = request.into_parts();
            match buffer(&mut inquiry, (&head).into(), Body::new(body)).await {
                Ok(body) => {
                    run_to_end(serve(
                        inner,
                        inquiry,
                        Request::from_parts(head, body),
                        on_denial,
                    ))
                    .await
                }
                Err(refusal) => Ok(on_denial.respond(refusal, (&head).into())),
            }
        })
    }
}

#[expect(
    clippy::manual_async_fn,
    reason = "an async fn would hold each argument twice"
)]
#[inline]
fn serve<S, In, Out>(
    mut inner: S,
    inquiry: Inquiry,
    mut request: Request<In>,
    on_denial: OnDenial,
) -> impl Future<Output = Result<Response, S::Error>>
where
    S: Service<Request<Body>, Response = Response<Out>>,
    In: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    async move {
        let pass = match inquiry.charge((&request).into()).await {
            Ok(pass) => pass,
            Err(refusal) => return Ok(on_denial.respond(refusal, (&request).into())),
        };
        request.extensions_mut().insert(pass.admission());
        let mut response = inner.call(request.map(Body::new)).await?.map(Body::new);
        answer(pass, &mut response).await;
        Ok(response)
    }
}

/// Completes `response`, and has the request settled when its body ends.
#[inline]
async fn answer(pass: Pass, response: &mut Response) {
    pass.answer(response).await;
    if pass.outlasts(response) {
        let body = mem::take(response.body_mut());
        if body.is_end_stream() {
            // A server does not poll a body that is empty.
            drop(body);
            pass.end(None).await;
        } else {
            *response.body_mut() = until_end(body, move |trailers| pass.end(trailers));
        }
    }
}

/// Lets the guards read `body`, and returns one that gives its bytes, and any trailers, again.
async fn buffer(
    inquiry: &mut Inquiry,
    request: RequestHead<'_>,
    body: Body,
) -> Result<Body, Refusal> {
    if !inquiry.needs_body() {
        return Ok(body);
    }
    let (length, mut trailers) = (body.size_hint().exact(), None);
    let chunks = BodyStream::new(body).map_ok(|frame| {
        frame.into_data().unwrap_or_else(|frame| {
            trailers = frame.into_trailers().ok();
            Bytes::new()
        })
    });
    let bytes = inquiry.read_body(request, length, chunks).await?;
    Ok(match trailers {
        Some(trailers) => Body::new(Full::new(bytes).with_trailers(ready(Some(Ok(trailers))))),
        None => Body::from(bytes),
    })
}

#[derive(Clone)]
struct OnDenial(Option<Arc<Respond>>);

type Respond = dyn Fn(&Denial<'_>) -> Response + Send + Sync;

impl OnDenial {
    fn respond(&self, refusal: Refusal, request: RequestHead<'_>) -> Response {
        match self
            .0
            .as_ref()
            .and_then(|respond| Some(respond(&refusal.denial(request)?)))
        {
            Some(own) => refusal.complete(own),
            None => refusal.respond(request).map(Body::from),
        }
    }
}

impl fmt::Debug for OnDenial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnDenial").finish_non_exhaustive()
    }
}
