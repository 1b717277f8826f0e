//! What makes two requests identical.

use std::borrow::Cow;
use std::collections::HashSet;

use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderName};
use memchr::memmem;
use mime::Mime;

use crate::{By, RequestHead, Rules};

pub(super) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// They tell apart the callers behind one address, where the application names no user.
static CREDENTIALS: [HeaderName; 3] = [AUTHORIZATION, COOKIE, HeaderName::from_static("x-api-key")];

/// The method and the target, and a hash of the headers that set the request apart.
pub(super) fn scope(request: RequestHead<'_>, identifying: &[HeaderName]) -> String {
    let target = request.whole_uri().path_and_query();
    let scope = format!(
        "{} {}",
        request.method,
        target.map_or("", |target| target.as_str())
    );
    let identifying = if request.user().is_none() {
        identifying
    } else {
        &[]
    };
    let key = IDEMPOTENCY_KEY;
    let names = identifying.iter().chain([&key]);
    let mut pieces = names
        .flat_map(|name| {
            let values = request.headers.get_all(name).iter();
            values.flat_map(|value| [name.as_ref(), value.as_bytes()])
        })
        .peekable();
    match pieces.peek() {
        Some(_) => format!("{scope} {}", hash(pieces)),
        None => scope,
    }
}

/// The headers that may say who is calling: the usual ones, and those that limits are by.
pub(super) fn identifying_headers(rules: &Rules) -> Vec<HeaderName> {
    let all_by = rules.limits.iter().flat_map(|limit| &limit.by);
    let named = all_by.filter_map(|by| match by {
        By::Header(name) => Some(name),
        _ => None,
    });
    let (names, mut seen) = (CREDENTIALS.iter().chain(named), HashSet::new());
    names.filter(|name| seen.insert(*name)).cloned().collect()
}

/// The body, but for a multipart body's boundary, which clients make up afresh for each request.
pub(super) fn payload<'a>(headers: &HeaderMap, body: &'a [u8]) -> Cow<'a, [u8]> {
    let Some(delimiter) = delimiter(headers) else {
        return body.into();
    };
    let mut start = 0;
    let pieces = memmem::find_iter(body, &delimiter)
        .chain([body.len()])
        .map(|end| {
            let piece = &body[start..end];
            start = end + delimiter.len();
            piece
        });
    hash(pieces).as_bytes().to_vec().into()
}

fn delimiter(headers: &HeaderMap) -> Option<String> {
    let media_type: Mime = headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
    let boundary = media_type.get_param(mime::BOUNDARY)?;
    (media_type.type_() == mime::MULTIPART).then(|| format!("--{boundary}"))
}

/// With the lengths, no bytes can move from one piece to the next unnoticed.
fn hash<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for piece in pieces {
        hasher
            .update(&(piece.len() as u64).to_le_bytes())
            .update(piece);
    }
    hasher.finalize()
}
