//! What requests get from a store that has failed.

use counterstore::stats::Stats;
use counterstore::{Store, TimeZone};
use counterstore_http::stats_router;
use counterstore_test_support::backends::Trial;

use crate::log_capture::records;
use crate::support::{app, async_tests, expect, request};

pub(crate) fn trials() -> Vec<Trial> {
    async_tests![
        a_failure_is_503_unless_every_matching_rule_allows,
        a_full_store_in_memory_keeps_its_limits_in_force,
        the_page_says_that_the_store_failed,
    ]
}

async fn closed_store() -> Store {
    let directory = tempfile::tempdir().unwrap();
    let store = counterstore::open(&format!("sled://{}", directory.path().display()))
        .await
        .unwrap();
    store.close().await.unwrap();
    store
}

async fn a_failure_is_503_unless_every_matching_rule_allows() {
    let rules = r#"limit = [
        { name = "open", route = ["/ping", "/cards"], by = "ip", rate = "1/1h", on_store_failure = "allow" },
        { name = "paid", route = "/cards", by = "ip", rate = "1/1h" },
        { name = "trial", by = "ip", rate = "1/1h", observe_only = true },
    ]"#;
    let app = app(rules, &closed_store().await);
    let refusal = request("GET /cards").send(&app).await;
    assert_eq!(
        (refusal.status, &refusal.json()["status"]),
        (503, &503.into())
    );
    assert_eq!(records("limit")[0]["level"], "ERROR");

    let allowed = request("GET /ping").send(&app).await;
    assert_eq!((allowed.status, &*allowed.header("ratelimit")), (200, ""));
    assert_eq!(request("GET /").send(&app).await.status, 200);
}

async fn a_full_store_in_memory_keeps_its_limits_in_force() {
    let store = counterstore::open("memory://?max_memory=1MiB")
        .await
        .unwrap();
    let app = app(
        r#"limit = [{ name = "a", by = "user", rate = "1/1h" }]"#,
        &store,
    );
    let call = |user: usize| request("GET /ping").user(&format!("{user:200}"));
    let mut user = 0;
    while call(user).send(&app).await.status == 200 {
        user += 1;
    }
    expect(&app, [(call(user), 503), (call(0), 429)]).await;
}

async fn the_page_says_that_the_store_failed() {
    let stats = Stats::builder("a", TimeZone::UTC)
        .start(closed_store().await)
        .unwrap();
    expect(
        &stats_router(stats),
        [(request("GET /"), 503), (request("GET /json"), 503)],
    )
    .await;
}
