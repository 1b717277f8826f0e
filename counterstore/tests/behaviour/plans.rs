use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use counterstore::bounds::MAX_COUNT;
use counterstore::{
    Allowance, Call, DuplicateGuard, ErrorKind, Quota, Rate, TimeZone, Unit, time_zone,
};
use counterstore_test_support::backends::{Backend, Trial, on_every_backend};

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    on_every_backend![
        a_plan_belongs_to_its_call,
        a_plan_can_add_a_rate,
        an_unlimited_plan_charges_nothing,
        each_of_many_plans_keeps_its_own_rates,
        a_zone_holds_for_a_plan_in_either_order,
        a_change_of_zone_keeps_the_usage,
        one_peek_shows_every_allowance,
        a_replay_has_the_first_calls_figures,
        a_decision_has_nothing_of_the_one_before_it,
        a_refused_call_loads_no_quota,
        a_guard_counts_requests_whatever_they_cost,
    ]
}

async fn limits(call: Call<'_>) -> Vec<u64> {
    let decision = call.take().await.unwrap();
    decision
        .limits()
        .iter()
        .map(|limit| limit.limit())
        .collect()
}

async fn a_plan_belongs_to_its_call(backend: Backend) {
    let rpm = limiter(&backend.store, "rpm", &["60/minute"]);
    let tpm = limiter(&backend.store, "tpm", &["9000/minute", "50000/day"]);
    let both = plan(&["600/minute", "900000/minute"]);
    let (requests, tokens) = both.split_at(1);
    let each = rpm.call("k").plan(requests).and(tpm.call("k").plan(tokens));
    assert_eq!(limits(each).await, [600, 900_000, 50_000]);

    let (daily, stray) = (plan(&["70000/day"]), plan(&["5/hour"]));
    let joined = || rpm.call("k").and(tpm.call("k"));
    assert_eq!(limits(joined().plan(&daily)).await, [60, 9000, 70_000]);
    for unclear in [&both[..], requests, &stray, &[Rate::UNLIMITED]] {
        let error = joined().plan(unclear).take().await.unwrap_err();
        assert!(error.message().contains("its own plan"), "{error}");
    }
    let credits = quota(&backend.store, Unit::Day, 5);
    let error = credits.call("k").plan(requests).take().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

async fn a_plan_can_add_a_rate(backend: Backend) {
    let api = limiter(&backend.store, "api", &["10/s burst 10"]);
    let trial = plan(&["2/day", "20/s burst 30"]);
    let call = api.call("alice").plan(&trial);
    assert_eq!(limits(call.clone()).await, [30, 2]);
    assert!(allowed(call.clone()).await);
    assert_eq!(call.take().await.unwrap().retry_after(), Some(DAY));
    assert_eq!(remaining(api.call("alice")).await, 8);
    assert!(call.reset().await.unwrap());
    assert_eq!(remaining(call).await, 2);
}

async fn an_unlimited_plan_charges_nothing(backend: Backend) {
    let (api, site) = (
        limiter(&backend.store, "api", &["0/s", "0/day"]),
        limiter(&backend.store, "site", &["2/day"]),
    );
    let staff = api.call("alice").plan(&[Rate::UNLIMITED]);
    let (decision, receipt) = staff.reserve().await.unwrap();
    assert!(decision.allowed() && receipt.is_none() && !decision.tightest().is_known());
    assert_eq!(decision.remaining(), MAX_COUNT);
    assert!(backend.store.list("").await.unwrap().is_empty());

    let (decision, receipt) = staff.and(site.call("all")).reserve().await.unwrap();
    assert_eq!(
        (decision.tightest().name(), decision.remaining()),
        ("site", 1)
    );
    assert!(receipt.as_ref().unwrap().only(|limit| limit == 0).is_none());
    receipt
        .unwrap()
        .settle_parts(&backend.store, &[7, 2])
        .await
        .unwrap();
    assert_eq!(used(site.call("all")).await, 2);
}

async fn each_of_many_plans_keeps_its_own_rates(backend: Backend) {
    let api = limiter(&backend.store, "api", &["5/minute"]);
    for _ in 0..2 {
        for amount in 10..30 {
            let own = plan(&[&format!("{amount}/minute"), &format!("{amount}00/day")]);
            let decision = api.call(amount.to_string()).plan(&own).take().await;
            let decision = decision.unwrap();
            let limits = decision.limits().iter();
            let limits: Vec<_> = limits.map(|it| (it.limit(), it.used())).collect();
            assert_eq!(limits, [(amount, 1), (amount * 100, 1)]);
        }
        backend.advance(DAY).await;
    }
    assert_eq!(limits(api.call("free")).await, [5]);
}

async fn a_zone_holds_for_a_plan_in_either_order(backend: Backend) {
    let api = limiter(&backend.store, "api", &["10/s"]);
    let (daily, tokyo) = (plan(&["3/day"]), time_zone("Asia/Tokyo").unwrap());
    let calls = [
        (api.call("a").time_zone(&tokyo).plan(&daily), 15 * HOUR),
        (api.call("b").plan(&daily).time_zone(&tokyo), 15 * HOUR),
        (api.call("c").plan(&daily), DAY),
    ];
    for (call, day_left) in calls {
        let decision = call.take().await.unwrap();
        assert_eq!(decision.limits()[1].reset_after(), day_left);
    }
}

async fn a_change_of_zone_keeps_the_usage(backend: Backend) {
    let (api, credits) = (
        limiter(&backend.store, "api", &["3/day"]),
        quota(&backend.store, Unit::Day, 3),
    );
    let [tokyo, seoul, delhi] =
        ["Asia/Tokyo", "Asia/Seoul", "Asia/Kolkata"].map(|zone| time_zone(zone).unwrap());
    let call = |zone| api.call("acme").and(credits.call("acme")).time_zone(zone);
    assert!(allowed(call(&tokyo).cost(3)).await);
    for zone in [&seoul, &delhi] {
        let decision = call(zone).take().await.unwrap();
        assert!(
            decision
                .limits()
                .iter()
                .all(|limit| limit.retry_after() == Some(15 * HOUR))
        );
    }
    backend.advance(15 * HOUR).await;
    for limit in call(&delhi).take().await.unwrap().limits() {
        assert_eq!(
            (limit.used(), limit.reset_at().as_millisecond()),
            (1, at("2030-01-01T18:30:00Z"))
        );
    }
}

async fn one_peek_shows_every_allowance(backend: Backend) {
    let (api, credits) = (
        limiter(&backend.store, "api", &["2/minute", "9/day"]),
        quota(&backend.store, Unit::Month, 50),
    );
    assert!(allowed(api.call("alice").cost(2)).await);
    let usage = api
        .call("alice")
        .and(credits.call("alice"))
        .peek()
        .await
        .unwrap();
    let figures = usage
        .limits()
        .iter()
        .map(|it| (it.name(), it.used(), it.limit()));
    assert_eq!(
        figures.collect::<Vec<_>>(),
        [("api", 2, 2), ("api", 2, 9), ("credits", 0, 50)]
    );
}

async fn a_replay_has_the_first_calls_figures(backend: Backend) {
    for rate in ["1000/1h", "100/1h"] {
        let api = limiter(&backend.store, "api", &[rate]);
        let decision = api.call("a").id("x").take().await.unwrap();
        assert_eq!((decision.remaining(), decision.limit()), (999, 1000));
    }
}

async fn a_decision_has_nothing_of_the_one_before_it(backend: Backend) {
    let api = limiter(&backend.store, "api", &["1/minute", "9/hour", "9/day"]);
    let site = limiter(&backend.store, "site", &["100/day"]);
    let replay = api.call("alice").id("first");
    assert!(allowed(replay.clone()).await);
    for earlier in [replay, api.call("alice")] {
        for (plan, is_known) in [(&[][..], true), (&[Rate::UNLIMITED][..], false)] {
            let before = earlier.take().await.unwrap();
            assert!(before.is_replay() || !before.allowed());
            drop(before);
            let fresh = site.call("all").plan(plan).take().await.unwrap();
            assert!(fresh.allowed() && !fresh.is_replay());
            let limits = fresh.limits().iter();
            let limits: Vec<_> = limits.map(|it| (it.name(), it.is_known())).collect();
            assert_eq!(limits, [("site", is_known)]);
        }
    }
}

async fn a_refused_call_loads_no_quota(backend: Backend) {
    let loads = Arc::new(AtomicU32::new(0));
    let counted = loads.clone();
    let load = move |_, _| {
        counted.fetch_add(1, SeqCst);
        async { std::io::Result::Ok(Allowance::new(5)) }
    };
    let credits = Quota::builder("credits")
        .time_zone(TimeZone::UTC)
        .build(backend.store.clone(), load)
        .unwrap();
    let ip = limiter(&backend.store, "ip", &["10/1h"]);
    for user in 0..50 {
        let decision = ip
            .call("a")
            .and(credits.call(user.to_string()))
            .take()
            .await
            .unwrap();
        assert_eq!(decision.refused_by(), (user >= 10).then_some("ip"));
    }
    assert_eq!(
        (
            loads.load(SeqCst),
            backend.store.list("").await.unwrap().len()
        ),
        (10, 11)
    );
}

async fn a_guard_counts_requests_whatever_they_cost(backend: Backend) {
    let api = limiter(&backend.store, "api", &["100/day"]);
    let guard = DuplicateGuard::builder("orders")
        .build(backend.store.clone())
        .unwrap();
    let order = api
        .call("alice")
        .and(guard.call("POST /orders", "alice", b"7"))
        .cost(5);
    reserve(order.clone())
        .await
        .settle(&backend.store, 0)
        .await
        .unwrap();
    assert_eq!(order.take().await.unwrap().refused_by(), Some("orders"));
}
