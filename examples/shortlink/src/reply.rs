//! The responses of requests that were not served.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use counterstore_http::Failure;
use serde_json::json;

/// A problem in the form of RFC 9457, as the layers' own are.
pub(crate) struct Rejection {
    status: StatusCode,
    detail: String,
    /// For the error log, and not for the client.
    cause: Option<Failure>,
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            cause: None,
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self {
            cause: Some(Failure::new(format!("{:#}", error.into()))),
            ..Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "Something failed here. Try again.",
            )
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Self {
            status,
            detail,
            cause,
        } = self;
        let problem = json!({"title": status.canonical_reason(), "status": status.as_u16(), "detail": detail});
        let media_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, media_type, cause, Json(problem)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Basic realm=\"shortlink\"");
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
