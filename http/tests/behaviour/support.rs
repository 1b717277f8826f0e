//! A small application, and requests to it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{any, get};
use counterstore::memory::ShardedStore;
use counterstore::{ManualClock, Store};
use counterstore_http::{LimitLayer, Refund, Rules, User};
use counterstore_test_support::backends::START;
use serde_json::Value;
use tower::{Service, ServiceExt};

/// Makes a trial of each `async fn()`, for what does not depend on the backend. It runs on the
/// trial's own thread, where the log is captured.
macro_rules! async_tests {
    ($($test:ident),* $(,)?) => {
        vec![$(counterstore_test_support::backends::plain_trial(module_path!(), stringify!($test), || {
            counterstore_test_support::backends::block_on($test())
        })),*]
    };
}
pub(crate) use async_tests;

/// A store in memory whose clock stands still.
pub(crate) fn still_store() -> Store {
    Arc::new(
        ShardedStore::builder()
            .clock(Arc::new(ManualClock::new(START)))
            .build()
            .unwrap(),
    )
}

pub(crate) fn layer(rules: &str, store: &Store) -> LimitLayer {
    LimitLayer::new(&rules.parse::<Rules>().unwrap(), store.clone()).unwrap()
}

pub(crate) fn routes() -> Router {
    let echo = any(|body: Bytes| async { body });
    Router::new()
        .route("/", echo.clone())
        .route("/ping", get(|| async { "pong" }))
        .route("/cards", echo.clone())
        .route("/cards/all", echo.clone())
        .route("/cards/{card}", echo)
        .route("/broken", any(|| async { StatusCode::BAD_GATEWAY }))
        .route("/free", any(|| async { (Refund::all(), "") }))
        .route("/unpaid", any(|| async { (Refund::rule("paid"), "") }))
}

/// [`routes`] behind the rules of a file.
pub(crate) fn app(rules: &str, store: &Store) -> Router {
    routes().layer(layer(rules, store))
}

/// A request such as `GET /ping`, from 192.0.2.1.
pub(crate) fn request(line: &str) -> Outgoing {
    let (method, target) = line.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(target);
    Outgoing(request.body(Body::empty()).unwrap()).from("192.0.2.1")
}

pub(crate) struct Outgoing(pub(crate) Request);

impl Outgoing {
    pub(crate) fn from(self, peer: &str) -> Self {
        self.with(ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 40_000)))
    }

    pub(crate) fn without_peer(mut self) -> Self {
        self.0.extensions_mut().remove::<ConnectInfo<SocketAddr>>();
        self
    }

    pub(crate) fn user(self, id: &str) -> Self {
        self.with(User::new(id))
    }

    pub(crate) fn with(mut self, extension: impl Clone + Send + Sync + 'static) -> Self {
        self.0.extensions_mut().insert(extension);
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.0
            .headers_mut()
            .append(name, value.as_ref().try_into().unwrap());
        self
    }

    pub(crate) fn body(self, body: impl Into<Body>) -> Self {
        Self(self.0.map(|_| body.into()))
    }

    pub(crate) async fn send(self, app: &impl App) -> Reply {
        let (head, body) = app.clone().oneshot(self.0).await.unwrap().into_parts();
        let body = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
        }
    }
}

pub(crate) trait App:
    Service<Request, Response = Response, Error = Infallible> + Clone
{
}

impl<S: Service<Request, Response = Response, Error = Infallible> + Clone> App for S {}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Reply {
    /// Its lines, joined as a client would. It is empty if there are none.
    pub(crate) fn header(&self, name: &str) -> String {
        let lines = self.headers.get_all(name).iter();
        lines
            .map(|line| line.to_str().unwrap())
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// Sends each request in turn, and checks its status.
pub(crate) async fn expect(app: &impl App, steps: impl IntoIterator<Item = (Outgoing, u16)>) {
    for (step, (request, status)) in steps.into_iter().enumerate() {
        let line = format!("step {step}: {} {}", request.0.method(), request.0.uri());
        assert_eq!(request.send(app).await.status, status, "{line}");
    }
}
