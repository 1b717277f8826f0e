//! Reading a request's body for its fingerprint, and handing it on.

use std::future::ready;

use axum::body::{Body, Bytes, HttpBody};
use http::StatusCode;
use http_body_util::{BodyExt, Full};

use super::judge::Refusal;
use crate::problem::problem;

/// The bytes of `body`, and a body that gives them, and any trailers, again.
pub(super) async fn buffer(mut body: Body, max_bytes: usize) -> Result<(Bytes, Body), Refusal> {
    let too_large = || {
        let detail = format!("The body may be at most {max_bytes} bytes long.");
        problem(StatusCode::PAYLOAD_TOO_LARGE, &detail).into()
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    // Copied as it comes: kept as they are, tiny chunks would take far more memory than the limit.
    let (mut bytes, mut trailers) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| problem(StatusCode::BAD_REQUEST, "The body could not be read."))?;
        match frame.into_data() {
            Ok(data) if data.len() > max_bytes - bytes.len() => return Err(too_large()),
            Ok(data) => bytes.extend_from_slice(&data),
            Err(frame) => trailers = frame.into_trailers().ok(),
        }
    }
    let bytes = Bytes::from(bytes);
    let body = match trailers {
        Some(trailers) => {
            Body::new(Full::new(bytes.clone()).with_trailers(ready(Some(Ok(trailers)))))
        }
        None => Body::from(bytes.clone()),
    };
    Ok((bytes, body))
}
