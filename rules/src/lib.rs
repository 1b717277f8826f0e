//! A service's rules, from a file or from code, and the enforcer that holds requests to them.
//!
//! Most programs use this crate through `counterstore-http` (axum, tonic and other tower services)
//! or `counterstore-actix`, which re-export what an application needs.
//!
//! | To | Use |
//! |---|---|
//! | Read, build, explain or address rules | [`Rules`] |
//! | Change the rules of a running service, or show a caller's usage | [`Enforcer`] |
//! | Say who is calling, on which plan and at what cost | [`User`], [`Terms`] |
//! | Read the decision in a handler, or correct a cost | [`Admission`] |
//! | Give a charge back | [`Refund`] |
//! | Support another web framework | [`adapter`] |
//!
//! The crate depends on no web framework by default. The features `axum` and `tonic` let it read
//! the client's address and the route from where those servers put them.

mod client;
mod enforcer;
mod forwarded;
mod grpc;
mod marks;
mod networks;
mod record;
mod request;
mod route;
mod rules;
mod run_to_end;
mod subject;

use counterstore::{Error, ErrorKind};

pub use enforcer::{Admission, Denial, Enforcer, Refusal};
pub use marks::{Denied, Failure, LogFields, Refund};
pub use request::{Connection, RequestHead, RouteTemplate, Terms, User};
pub use rules::{DuplicateRule, Except, Explanation, Headers, LimitRule, Rules, RulesBuilder};
pub use subject::By;

/// What the middleware of a web framework is made of.
///
/// It describes each request as a [`RequestHead`], with a [`Connection`] and a [`RouteTemplate`] in
/// the extensions, and takes these steps:
///
/// ```
/// use counterstore_rules::{Enforcer, Refusal, RequestHead};
/// use futures_util::stream;
/// use http::{Request, Response};
///
/// async fn serve(enforcer: &Enforcer, mut request: Request<bytes::Bytes>) -> Result<Response<String>, Refusal> {
///     let head = RequestHead::from(&request);
///     let mut inquiry = enforcer.inquire(head);
///     if inquiry.needs_body() {
///         let chunks = stream::iter([Ok::<_, ()>(request.body().clone())]);
///         inquiry.read_body(head, None, chunks).await?;
///     }
///     let pass = inquiry.charge(head).await?;
///     request.extensions_mut().insert(pass.admission());
///
///     let mut response = Response::new(String::from("what the handler said"));
///     drop(request);
///     pass.answer(&mut response).await;
///     // With a streamed body, this comes when the stream ends.
///     pass.end(None).await;
///     Ok(response)
/// }
/// ```
///
/// A framework with request types of its own starts with [`Enforcer::inquire_with`], and converts
/// only what the rules read.
pub mod adapter {
    pub use crate::enforcer::{Inquiry, Pass, Reads};
    pub use crate::record::{Record, Recorder};
    pub use crate::request::Unrouted;
    pub use crate::run_to_end::run_to_end;
}

/// The target of what is logged about limits, whichever the framework.
const LOG: &str = "counterstore_http::limit";

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
