//! What the layers read from a request's extensions.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::{Connected, MockConnectInfo};
use axum::extract::{ConnectInfo, MatchedPath, OriginalUri};
use axum::serve::IncomingStream;
use http::{Extensions, Uri};
use tokio::net::TcpListener;

use crate::RequestHead;

/// Who is calling. The application's authentication puts it in the request's extensions, in a
/// layer that runs before the limits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct User(Arc<str>);

impl User {
    /// The id is stored in keys as it is, so it must not be a secret. An empty one is no user.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self(id.into())
    }

    /// The id that it was made with.
    pub fn id(&self) -> &str {
        &self.0
    }
}

/// Both ends of a request's connection.
///
/// With axum, serve `app.into_make_service_with_connect_info::<Connection>()`. `SocketAddr` in its
/// place works too, and leaves the local address out of the log. Any other server puts one in each
/// request's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// The client, or a proxy.
    pub peer: SocketAddr,
    /// The address that was called, if it is known.
    pub local: Option<SocketAddr>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Connection {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self {
            peer: *stream.remote_addr(),
            local: stream.io().local_addr().ok(),
        }
    }
}

/// The template of a request's route, such as `/links/{id}`. A router other than axum's puts it
/// in the request's extensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RouteTemplate(Arc<str>);

impl RouteTemplate {
    /// Parameters are written as in a rule's route.
    pub fn new(template: impl Into<Arc<str>>) -> Self {
        Self(template.into())
    }
}

#[inline]
pub(crate) fn connection(extensions: &Extensions) -> Option<Connection> {
    let from_peer = |peer| Connection { peer, local: None };
    (extensions.get().map(|&ConnectInfo(peer)| from_peer(peer)))
        .or_else(|| extensions.get().map(|&ConnectInfo(connection)| connection))
        .or_else(|| extensions.get().copied())
        .or_else(|| {
            extensions
                .get()
                .map(|&MockConnectInfo(peer)| from_peer(peer))
        })
}

pub(crate) fn user(extensions: &Extensions) -> Option<&str> {
    extensions.get().map(User::id).filter(|id| !id.is_empty())
}

pub(crate) fn template(extensions: &Extensions) -> Option<&str> {
    let given = extensions
        .get::<RouteTemplate>()
        .map(|template| &*template.0);
    given.or_else(|| extensions.get().map(MatchedPath::as_str))
}

/// The target as the client sent it: a nested router sees only the end of it.
pub(crate) fn whole_uri(request: RequestHead<'_>) -> &Uri {
    request
        .extensions
        .get()
        .map_or(request.uri, |OriginalUri(uri)| uri)
}
