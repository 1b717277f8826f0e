//! Between actix-web's requests and responses, and the enforcer's. The two use different
//! versions of the `http` crate.

use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue};
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use counterstore_rules::adapter::{Reads, Unrouted};
use counterstore_rules::{Admission, Connection, Refund, Refusal, RouteTemplate, Terms, User};

/// `request` as the enforcer sees it, for [`Rules::client`](crate::Rules::client) and
/// [`Enforcer::usage`](crate::Enforcer::usage). Of its extensions, only this crate's are kept.
pub fn describe(request: &HttpRequest) -> http::Request<()> {
    describe_for(request, None)
}

/// Leaves out what the rules do not read. Finding the route takes longer than charging does.
pub(crate) fn describe_for(request: &HttpRequest, reads: Option<&Reads>) -> http::Request<()> {
    // It stays HTTP/1.1: actix-web sends no trailers, so none of its requests is a gRPC call.
    let mut described = http::Request::new(());
    *described.method_mut() = request.method().as_str().parse().unwrap_or_default();
    let target = request.uri().path_and_query();
    *described.uri_mut() = target
        .and_then(|target| target.as_str().parse().ok())
        .unwrap_or_default();
    let is_read = |name: &str| reads.is_none_or(|reads| reads.header(name));
    *described.headers_mut() = headers_of(request.headers(), is_read);

    let extensions = described.extensions_mut();
    if let Some(peer) = request.peer_addr() {
        extensions.insert(Connection {
            peer,
            local: Some(request.app_config().local_addr()),
        });
    }
    extensions.insert(Unrouted);
    if reads.is_none_or(Reads::template)
        && let Some(template) = likely_template(request)
    {
        extensions.insert(RouteTemplate::new(template));
    }
    let own = request.extensions();
    copy::<User>(&own, extensions);
    copy::<Terms>(&own, extensions);
    copy::<Admission>(&own, extensions);
    described
}

/// The response for a [refusal](crate::Enforcer::refusal) of `request`.
pub fn respond(refusal: Refusal, _request: &HttpRequest) -> HttpResponse {
    problem(refusal)
}

/// No request is a gRPC call, so every one gets the same form.
pub(crate) fn problem(refusal: Refusal) -> HttpResponse {
    let response = refusal.respond((&http::Request::new(())).into());
    let status = StatusCode::from_u16(response.status().as_u16()).unwrap_or_default();
    let mut converted = HttpResponse::new(status);
    set_headers(converted.headers_mut(), response.headers());
    converted
        .set_body(response.into_body())
        .map_into_boxed_body()
}

/// What the enforcer reads of a response, and the headers that it adds to. The others stay
/// where they are.
pub(crate) fn describe_response<B>(response: &HttpResponse<B>) -> http::Response<()> {
    let mut described = http::Response::new(());
    *described.status_mut() = response.status().as_u16().try_into().unwrap_or_default();
    *described.headers_mut() = headers_of(response.headers(), |name| {
        name.trim_start_matches("x-").starts_with("ratelimit")
            || matches!(name, "retry-after" | "grpc-status")
    });
    copy::<Refund>(&response.extensions(), described.extensions_mut());
    described
}

/// Replaces the lines of each header that `headers` has.
pub(crate) fn set_headers(target: &mut HeaderMap, headers: &http::HeaderMap) {
    for name in headers.keys() {
        let Ok(converted) = HeaderName::from_bytes(name.as_ref()) else {
            continue;
        };
        target.remove(&converted);
        let lines = headers.get_all(name).iter();
        for value in lines.filter_map(|value| HeaderValue::from_bytes(value.as_bytes()).ok()) {
            target.append(converted.clone(), value);
        }
    }
}

fn headers_of(headers: &HeaderMap, is_read: impl Fn(&str) -> bool) -> http::HeaderMap {
    let convert = |(name, value): (&HeaderName, &HeaderValue)| {
        let name = http::HeaderName::from_bytes(name.as_ref()).ok()?;
        Some((name, http::HeaderValue::from_bytes(value.as_bytes()).ok()?))
    };
    let read = headers.iter().filter(|(name, _)| is_read(name.as_str()));
    read.filter_map(convert).collect()
}

fn copy<T: Clone + Send + Sync + 'static>(
    from: &actix_web::dev::Extensions,
    to: &mut http::Extensions,
) {
    if let Some(value) = from.get::<T>() {
        to.insert(value.clone());
    }
}

/// actix-web names the first pattern that fits a path, whatever its method, and `NormalizePath`
/// may not have run yet. A pattern that takes the rest of any path is the last resort.
fn likely_template(request: &HttpRequest) -> Option<String> {
    // The router goes by this path, in which needless %-escapes are decoded.
    let paths = Unrouted::tidied(request.match_info().as_str());
    let patterns = (paths.iter()).filter_map(|path| request.resource_map().match_pattern(path));
    let mut last_resort = None;
    for template in patterns.map(|pattern| template(&pattern)) {
        if !template.contains("{*") {
            return Some(template);
        }
        last_resort.get_or_insert(template);
    }
    last_resort
}

/// A pattern in the rules' spelling: `{id:\d+}` is `{id}`, and `{tail:.*}` or `{tail}*` is `{*tail}`.
fn template(pattern: &str) -> String {
    let (mut template, mut rest) = (String::new(), pattern);
    while let Some((literal, inside)) = rest.split_once('{') {
        let mut depth = 1;
        let closes = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        };
        let (parameter, after) = inside.split_once(closes).unwrap_or((inside, ""));
        let (name, expression) = parameter.split_once(':').unwrap_or((parameter, ""));
        let is_tail = matches!((expression, after), (".*" | ".+", "") | (_, "*"));
        template.extend([literal, if is_tail { "{*" } else { "{" }, name, "}"]);
        rest = if is_tail { "" } else { after };
    }
    template + rest
}
