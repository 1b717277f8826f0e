//! HTTP Basic authentication, with a limit on wrong passwords.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use counterstore::{Limiter, Store};
use counterstore_http::{Rules, User};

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

/// What [`identify`] needs.
#[derive(Clone)]
pub(crate) struct Gate {
    logins: Logins,
    rules: Arc<Rules>,
    wrong_passwords: Limiter,
}

impl Gate {
    pub(crate) fn new(logins: Logins, rules: &Rules, store: Store) -> counterstore::Result<Self> {
        Ok(Self {
            logins,
            rules: Arc::new(rules.clone()),
            wrong_passwords: Limiter::builder("wrong-passwords")
                .rate("10/15m")
                .build(store)?,
        })
    }
}

/// Names the user for the limits. It turns away only a client that has guessed too often.
pub(crate) async fn identify(
    State(gate): State<Gate>,
    mut request: Request,
) -> Result<Request, Response> {
    if !request.headers().contains_key(header::AUTHORIZATION) {
        return Ok(request);
    }
    let user = gate.logins.user(request.headers());
    let client = gate.rules.client(&request).unwrap_or_default();
    let guess = gate.wrong_passwords.call(client);
    // A right password costs nothing, but is refused like a wrong one, or guessing could go on.
    let decision = match user {
        Some(_) => guess.peek().await,
        None => guess.take().await,
    };
    let decision = decision.map_err(|error| Rejection::from(error).into_response())?;
    if let Some(wait) = decision.retry_after() {
        let seconds = wait.as_millis().div_ceil(1000).to_string();
        let rejection = Rejection::new(StatusCode::TOO_MANY_REQUESTS, "Too many wrong passwords.");
        return Err(([(header::RETRY_AFTER, seconds)], rejection).into_response());
    }
    if let Some(user) = user {
        request.extensions_mut().insert(user);
    }
    Ok(request)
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
