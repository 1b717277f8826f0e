//! Identical requests.

use std::io;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::routing::post;
use counterstore_test_support::backends::{Backend, Trial, on_every_backend};
use futures_util::stream;
use http_body_util::{BodyExt, Full};

use crate::support::{app, async_tests, expect, layer, request, still_store};

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = on_every_backend![
        a_repeat_gets_409_until_the_period_ends,
        a_double_click_burns_no_paid_check,
        a_limited_flood_stores_no_fingerprints,
    ];
    trials.extend(async_tests![
        different_requests_are_no_duplicates,
        safe_methods_are_guarded_only_where_named,
        a_body_past_the_size_gets_413,
        a_body_that_breaks_off_gets_400_and_leaves_no_fingerprint,
        the_handler_still_gets_the_trailers,
    ]);
    trials
}

const PAID: &str = r#"limit = [{ name = "paid", by = "user", rate = "2/1h" }]
    [[duplicate]]"#;

async fn a_repeat_gets_409_until_the_period_ends(backend: Backend) {
    let (app, call) = (app("[[duplicate]]", &backend.store), || {
        request("POST /cards").body("2 tickets")
    });
    let first = call().send(&app).await;
    assert_eq!(
        (first.status, &*first.body, &*first.header("ratelimit")),
        (200, "2 tickets", "")
    );

    backend.advance(Duration::from_millis(4999)).await;
    let second = call().send(&app).await;
    assert_eq!((second.status, &*second.header("retry-after")), (409, "1"));
    assert_eq!(second.json()["title"], "Conflict");

    backend.advance(Duration::from_millis(1)).await;
    assert_eq!(call().send(&app).await.status, 200);
}

async fn a_double_click_burns_no_paid_check(backend: Backend) {
    let (app, check) = (app(PAID, &backend.store), |card: &'static str| {
        request("POST /cards").body(card)
    });
    check("a").send(&app).await;
    let repeat = check("a").send(&app).await;
    assert_eq!(repeat.status, 409);
    assert_eq!(repeat.header("ratelimit"), r#""paid";a=1;w=3600"#);
    assert_eq!(repeat.header("ratelimit-policy"), r#""paid";q=2;w=3600"#);

    expect(
        &app,
        [(check("b"), 200), (check("b"), 409), (check("c"), 429)],
    )
    .await;
}

async fn a_limited_flood_stores_no_fingerprints(backend: Backend) {
    let flood = (0..20).map(|n| {
        (
            request("POST /cards").body(n.to_string()),
            if n < 2 { 200 } else { 429 },
        )
    });
    expect(&app(PAID, &backend.store), flood).await;
    assert_eq!(backend.store.list("d1:").await.unwrap().len(), 2);
}

async fn different_requests_are_no_duplicates() {
    let call = |line| request(line).body(r#"{"id":"Aa"}"#);
    let steps = [
        (call("POST /cards/1"), 200),
        (call("POST /cards/1").body(r#"{"id":"BB"}"#), 200),
        (call("POST /cards/2"), 200),
        (call("POST /cards/1?x"), 200),
        (call("PUT /cards/1"), 200),
        (call("POST /cards/1").from("192.0.2.2"), 200),
        (call("POST /cards/1").user("192.0.2.1"), 200),
        (call("POST /cards/1").user("bob"), 200),
        (call("POST /v2/cards/1"), 200),
        (call("POST /cards/1").user("bob").from("192.0.2.2"), 409),
        (call("POST /cards/1"), 409),
    ];
    let app = app("[[duplicate]]", &still_store());
    expect(&app.clone().nest("/v2", app), steps).await;
}

async fn safe_methods_are_guarded_only_where_named() {
    for (route, status) in [
        ("", 200),
        ("route = '/ping'", 200),
        ("route = 'GET /ping'", 409),
    ] {
        let app = app(&format!("[[duplicate]]\n{route}"), &still_store());
        expect(
            &app,
            [(request("GET /ping"), 200), (request("GET /ping"), status)],
        )
        .await;
    }
}

async fn a_body_past_the_size_gets_413() {
    let app = app(
        "[[duplicate]]\nroute = 'POST /cards'\nmax_body = '1KiB'",
        &still_store(),
    );
    let endless = Body::from_stream(stream::repeat_with(|| io::Result::Ok("chunk")));
    let steps = [
        (request("POST /cards").body("x".repeat(1024)), 200),
        (request("POST /cards").body("x".repeat(1025)), 413),
        (request("POST /cards").body(endless), 413),
        (request("PUT /cards").body("x".repeat(1025)), 200),
    ];
    expect(&app, steps).await;
}

async fn a_body_that_breaks_off_gets_400_and_leaves_no_fingerprint() {
    let chunks = |last| Body::from_stream(stream::iter([Ok("2 "), last]));
    let steps = [
        (
            request("POST /").body(chunks(Err(io::Error::other("cut")))),
            400,
        ),
        (request("POST /").body("2 "), 200),
        (request("POST /").body(chunks(Ok("tickets"))), 200),
        (request("POST /").body("2 tickets"), 409),
    ];
    expect(&app("[[duplicate]]", &still_store()), steps).await;
}

async fn the_handler_still_gets_the_trailers() {
    let echo_trailers =
        post(|body: Body| async { body.collect().await.unwrap().trailers().cloned().unwrap() });
    let app = Router::new()
        .route("/", echo_trailers)
        .layer(layer("[[duplicate]]", &still_store()));
    let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 7.into())]);
    let body = Full::new(Bytes::from("x")).with_trailers(async { Some(Ok(trailers)) });
    assert_eq!(
        request("POST /")
            .body(Body::new(body))
            .send(&app)
            .await
            .header("checksum"),
        "7"
    );
}
