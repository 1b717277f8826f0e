//! Error responses in the form of RFC 9457.

use axum::body::Body;
use axum::response::Response;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use serde_json::{Value, json};

/// A problem that its status describes.
pub(crate) fn problem(status: StatusCode, detail: &str) -> Response {
    respond(status, members(status, detail))
}

pub(crate) fn members(status: StatusCode, detail: &str) -> Value {
    json!({
        "type": "about:blank",
        "title": status.canonical_reason(),
        "status": status.as_u16(),
        "detail": detail,
    })
}

pub(crate) fn respond(status: StatusCode, members: Value) -> Response {
    let mut response = Response::new(Body::from(members.to_string()));
    *response.status_mut() = status;
    let media_type = HeaderValue::from_static("application/problem+json");
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}
