//! HTTP Basic authentication.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use counterstore_http::User;

use crate::reply::Rejection;

/// The hash of each user's password. Hashes compare in constant time.
#[derive(Clone)]
pub(crate) struct Logins(Arc<HashMap<String, blake3::Hash>>);

impl Logins {
    pub(crate) fn new(logins: &[(String, String)]) -> Self {
        let hashed = logins
            .iter()
            .map(|(name, password)| (name.clone(), blake3::hash(password.as_bytes())));
        Self(Arc::new(hashed.collect()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn user(&self, headers: &HeaderMap) -> Option<User> {
        let encoded = headers
            .get(header::AUTHORIZATION)?
            .as_bytes()
            .strip_prefix(b"Basic ")?;
        let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        let (name, password) = login.split_once(':')?;
        (*self.0.get(name)? == blake3::hash(password.as_bytes())).then(|| User::new(name))
    }
}

/// Names the user for the limits, and leaves turning anyone away to the handlers.
///
/// These passwords are too long to guess. Ones that people choose need a limit by address in a
/// layer that runs before this one.
pub(crate) async fn identify(State(logins): State<Logins>, mut request: Request) -> Request {
    if let Some(user) = logins.user(request.headers()) {
        request.extensions_mut().insert(user);
    }
    request
}

/// The name of a user who has signed in.
pub(crate) struct SignedIn(pub(crate) String);

impl<S: Sync> FromRequestParts<S> for SignedIn {
    type Rejection = Rejection;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Rejection> {
        match request.extensions.get::<User>() {
            Some(user) => Ok(Self(user.id().into())),
            None => Err(Rejection::new(StatusCode::UNAUTHORIZED, "Sign in first.")),
        }
    }
}

pub(crate) async fn require_admin(
    SignedIn(user): SignedIn,
    request: Request,
) -> Result<Request, Rejection> {
    match user.as_str() {
        "admin" => Ok(request),
        _ => Err(Rejection::new(
            StatusCode::FORBIDDEN,
            "This is for admin alone.",
        )),
    }
}
