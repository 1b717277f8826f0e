//! The statistics page and its JSON.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use counterstore::stats::{Outcome, Stats};
use counterstore::{ManualClock, Store, time_zone};
use counterstore_http::stats_router;
use counterstore_test_support::backends::{Backend, START, Trial, on_every_backend};
use serde_json::json;

use crate::support::{async_tests, expect, request, still_store};

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials =
        on_every_backend![the_json_has_the_curve_the_days_the_endpoints_and_the_errors];
    trials.extend(async_tests![
        the_page_keeps_messages_as_text,
        the_page_warns_of_what_the_store_did_not_take,
        the_link_to_the_json_holds_wherever_the_page_is_mounted,
        the_router_only_reads_and_checks_its_query,
    ]);
    trials
}

pub(crate) const MARKUP: &str = "<script>document.title = 'broken'</script><img src=x>";

/// Has one call yesterday and 1,202 today, at 08:00:00 in Shanghai, which is three seconds ago.
pub(crate) async fn busy_page(store: &Store) -> Router {
    let clock = ManualClock::new(START - 86_400_000);
    let stats =
        Stats::builder("a", time_zone("Asia/Shanghai").unwrap()).clock(Arc::new(clock.clone()));
    let stats = stats.start(store.clone()).unwrap();
    stats.record("GET /old", Outcome::Failure("yesterday's"));
    clock.set(START);
    for _ in 0..1200 {
        stats.record("GET /ping", Outcome::Success);
    }
    stats.record("DELETE /<b>", Outcome::Denied);
    stats.record("DELETE /<b>", Outcome::Failure(MARKUP));
    clock.advance(Duration::from_millis(3400));
    stats.flush().await.unwrap();
    Router::new().nest("/stats", stats_router(stats))
}

async fn the_json_has_the_curve_the_days_the_endpoints_and_the_errors(backend: Backend) {
    let page = busy_page(&backend.store).await;
    let report = request("GET /stats/json?minutes=1")
        .send(&page)
        .await
        .json();
    let endpoints = json!([
        {"endpoint": "GET /ping", "calls": 1200, "failures": 0, "denials": 0},
        {"endpoint": "DELETE /<b>", "calls": 2, "failures": 1, "denials": 1},
    ]);
    assert_eq!(report["endpoints"], endpoints);
    assert_eq!(
        report["errors"],
        json!([{"at": "2030-01-01T00:00:00Z", "endpoint": "DELETE /<b>", "message": MARKUP}])
    );
    assert_eq!(report["days"][12]["calls"], 1);
    assert_eq!(
        report["days"][13],
        json!({"date": "2030-01-01", "calls": 1202, "failures": 1, "denials": 1})
    );
    assert_eq!(
        report["curve"]["points"][57],
        json!({"start": "2030-01-01T00:00:00Z", "average": 1202.0, "peak": 1202})
    );

    let yesterday = request("GET /stats/json?date=2029-12-31")
        .send(&page)
        .await
        .json();
    assert_eq!(yesterday["errors"][0]["message"], "yesterday's");
}

async fn the_page_keeps_messages_as_text() {
    let page = request("GET /stats")
        .send(&busy_page(&still_store()).await)
        .await;
    for shown in ["1,202", "08:00:00.000", "document.title"] {
        assert!(page.body.contains(shown), "{shown}");
    }
    for markup in ["<script", "<img", "<b>", "http:", "https:"] {
        assert!(!page.body.contains(markup), "{markup}");
    }
    assert!(
        page.header("content-security-policy")
            .starts_with("default-src 'none'")
    );
}

async fn the_page_warns_of_what_the_store_did_not_take() {
    let store = still_store();
    let stats = Stats::builder("a", time_zone("UTC").unwrap());
    let stats = stats.clock(Arc::new(ManualClock::new(START)));
    let stats = stats.start(store.clone()).unwrap();
    let page = stats_router(stats.clone());
    let warning = "may have lost";
    assert!(!request("GET /").send(&page).await.body.contains(warning));

    let day = "s1:a:{a}:day:2030-01-01";
    let in_the_way = store.set_nx_ex(day, b"text", Duration::from_secs(60).into());
    in_the_way.await.unwrap();
    for outcome in [Outcome::Failure("no"), Outcome::Denied, Outcome::Denied] {
        stats.record("GET /", outcome);
    }
    // The background write may meet the error first.
    let _ = stats.flush().await;
    store.delete(day).await.unwrap();
    let body = request("GET /").send(&page).await.body;
    for shown in [warning, "3 calls", "1 failures and 2 denials"] {
        assert!(body.contains(shown), "{shown}");
    }
}

async fn the_link_to_the_json_holds_wherever_the_page_is_mounted() {
    let stats = Stats::builder("a", time_zone("UTC").unwrap())
        .start(still_store())
        .unwrap();
    let app = stats_router(stats.clone()).nest("/admin/calls", stats_router(stats));
    for (line, link) in [("GET /", "./json?"), ("GET /admin/calls", "./calls/json?")] {
        let page = request(line).send(&app).await.body;
        assert!(
            page.contains(&format!("href=\"{link}")) && page.contains("No calls on"),
            "{line}"
        );
    }
}

async fn the_router_only_reads_and_checks_its_query() {
    let steps = [
        ("POST /stats", 405),
        ("DELETE /stats/json", 405),
        ("GET /stats?minutes=0", 400),
        ("GET /stats?minutes=44641", 400),
        ("GET /stats?date=today", 400),
        ("GET /stats?minutes=44640&date=9999-12-31&token=ours", 200),
    ];
    expect(
        &busy_page(&still_store()).await,
        steps.map(|(line, status)| (request(line), status)),
    )
    .await;
}
