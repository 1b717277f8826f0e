//! The middleware.

use std::fmt;
use std::future::{Ready, ready};
use std::panic::resume_unwind;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform, forward_ready};
use actix_web::error::{ErrorServiceUnavailable, InternalError};
use actix_web::http::header::CONTENT_LENGTH;
use actix_web::{Error, HttpMessage, HttpResponse, rt};
use counterstore::Store;
use counterstore_rules::adapter::{Inquiry, Pass};
use counterstore_rules::{Admission, Denial, Enforcer, Refusal, RequestHead, Rules};
use futures_util::future::LocalBoxFuture;

use crate::body::UntilEnd;
use crate::convert::{describe, describe_for, describe_response, problem, set_headers};

/// Holds requests to the limits and duplicate guards of some [`Rules`].
///
/// All the rules that match a request are charged together, or none is. A request over a limit
/// gets 429 and a duplicate gets 409, and neither reaches a handler. Clones share the rules.
#[derive(Clone)]
pub struct Limits {
    enforcer: Enforcer,
    on_denial: Option<Arc<Respond>>,
}

type Respond = dyn Fn(&Denial<'_>) -> HttpResponse + Send + Sync;

impl Limits {
    /// Enforces `rules`, counting in `store`. It does not touch the store yet.
    ///
    /// To change the rules while the service runs, make the middleware `from` an [`Enforcer`].
    pub fn new(rules: &Rules, store: Store) -> counterstore::Result<Self> {
        Enforcer::new(rules, store).map(Self::from)
    }

    /// Replaces the response to a denied request. `Retry-After` and the limits' headers are still
    /// added.
    #[must_use]
    pub fn on_denial(
        mut self,
        respond: impl Fn(&Denial<'_>) -> HttpResponse + Send + Sync + 'static,
    ) -> Self {
        self.on_denial = Some(Arc::new(respond));
        self
    }

    fn respond(&self, refusal: Refusal, request: ServiceRequest) -> ServiceResponse {
        let own = self.on_denial.as_ref().and_then(|respond| {
            let described = describe(request.request());
            Some(respond(&refusal.denial((&described).into())?))
        });
        let Some(mut own) = own else {
            return request.into_response(problem(refusal));
        };
        let completed = refusal.complete(describe_response(&own));
        set_headers(own.headers_mut(), completed.headers());
        request.into_response(own)
    }
}

impl From<Enforcer> for Limits {
    fn from(enforcer: Enforcer) -> Self {
        Self {
            enforcer,
            on_denial: None,
        }
    }
}

impl<S, B> Transform<S, ServiceRequest> for Limits
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Transform = LimitsService<S>;
    type InitError = ();
    type Future = Ready<Result<LimitsService<S>, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(LimitsService {
            inner: Rc::new(inner),
            limits: Rc::new(self.clone()),
        }))
    }
}

/// A service behind [`Limits`].
#[derive(Debug)]
pub struct LimitsService<S> {
    inner: Rc<S>,
    limits: Rc<Limits>,
}

impl<S, B> Service<ServiceRequest> for LimitsService<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<ServiceResponse, Error>>;

    forward_ready!(inner);

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let (inner, limits) = (self.inner.clone(), self.limits.clone());
        Box::pin(async move {
            let (mut inquiry, described) = (limits.enforcer)
                .inquire_with(|reads| describe_for(request.request(), Some(reads)));
            if let Err(refusal) = buffer(&mut inquiry, (&described).into(), &mut request).await {
                return Ok(limits.respond(refusal, request));
            }
            let is_guarded = inquiry.is_guarded();
            let serving = async move {
                match inquiry.charge((&described).into()).await {
                    Ok(pass) => serve(&*inner, pass, request).await,
                    Err(refusal) => Ok(limits.respond(refusal, request)),
                }
            };
            if !is_guarded {
                return serving.await;
            }
            // In a task of its own, it runs to its end even if the client hangs up.
            rt::spawn(serving)
                .await
                .unwrap_or_else(|error| match error.try_into_panic() {
                    Ok(panic) => resume_unwind(panic),
                    Err(cancelled) => Err(ErrorServiceUnavailable(cancelled)),
                })
        })
    }
}

/// Lets the guards read the request's body, and puts it back.
async fn buffer(
    inquiry: &mut Inquiry,
    head: RequestHead<'_>,
    request: &mut ServiceRequest,
) -> Result<(), Refusal> {
    if inquiry.needs_body() {
        let length = match request.headers().get(CONTENT_LENGTH) {
            Some(length) => length.to_str().ok().and_then(|length| length.parse().ok()),
            None => matches!(request.parts().1, actix_web::dev::Payload::None).then_some(0),
        };
        // Borrowed, so that the server sees what is left unread, and closes the connection.
        let bytes = inquiry
            .read_body(head, length, request.parts_mut().1)
            .await?;
        request.set_payload(bytes.into());
    }
    Ok(())
}

async fn serve<S, B>(
    inner: &S,
    pass: Pass,
    request: ServiceRequest,
) -> Result<ServiceResponse, Error>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error>,
    B: MessageBody + 'static,
{
    request.extensions_mut().insert(pass.admission());
    let (request, response) = match inner.call(request).await {
        Ok(response) => response.map_into_boxed_body().into_parts(),
        // Middleware further in has failed. The server makes a response of that, which may be a 5xx.
        Err(error) => {
            let response = answer(pass, error.error_response()).await;
            return Err(InternalError::from_response(error, response).into());
        }
    };
    request.extensions_mut().remove::<Admission>();
    Ok(ServiceResponse::new(request, answer(pass, response).await))
}

async fn answer(pass: Pass, mut response: HttpResponse) -> HttpResponse {
    let mut described = describe_response(&response);
    pass.answer(&mut described).await;
    set_headers(response.headers_mut(), described.headers());
    if !pass.outlasts(&described) {
        response
    } else if response.body().size().is_eof() {
        // The server does not poll a body that is empty.
        pass.end(None).await;
        response
    } else {
        response.map_body(|_, body| BoxBody::new(UntilEnd::new(body, pass)))
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limits")
            .field("enforcer", &self.enforcer)
            .finish_non_exhaustive()
    }
}
