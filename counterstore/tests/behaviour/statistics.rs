use std::sync::Arc;
use std::thread;

use counterstore::jiff::civil::date;
use counterstore::stats::{Counts, Dropped, OTHER_ENDPOINTS, Outcome, Reader, Stats, StatsBuilder};
use counterstore::{Clock, ErrorKind, ManualClock, Timestamp, time_zone};
use counterstore_test_support::backends::{Backend, START, Trial, on_every_backend};
use tokio::time::sleep;

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    on_every_backend![
        calls_are_counted_per_endpoint_and_local_day,
        the_error_log_keeps_the_newest_even_in_one_millisecond,
        live_qps_is_exact_under_threads,
        the_curve_peaks_over_the_sum_of_instances,
        records_are_written_unasked_and_when_the_recorder_ends,
        everything_expires,
        endpoints_and_messages_are_bounded,
        what_the_store_refuses_is_counted_and_spares_the_rest,
    ]
}

fn builder(clock: &ManualClock) -> StatsBuilder {
    Stats::builder("shop", time_zone("Asia/Shanghai").unwrap()).clock(Arc::new(clock.clone()))
}

fn started(backend: &Backend) -> (Stats, ManualClock) {
    let clock = ManualClock::new(START);
    (builder(&clock).start(backend.store.clone()).unwrap(), clock)
}

async fn calls_are_counted_per_endpoint_and_local_day(backend: Backend) {
    let (stats, clock) = started(&backend);
    clock.set(at("2030-01-01T23:59:59.999+08"));
    for outcome in [
        Outcome::Success,
        Outcome::Denied,
        Outcome::Denied,
        Outcome::Failure("no"),
    ] {
        stats.record("GET /a:{id}", outcome);
    }
    clock.advance(MILLISECOND);
    stats.record("", Outcome::Success);
    stats.flush().await.unwrap();

    let reader = Reader::new(backend.another_handle().await, "shop").unwrap();
    let first = [(
        "GET /a:{id}".into(),
        Counts {
            calls: 4,
            failures: 1,
            denials: 2,
        },
    )];
    assert_eq!(reader.day(date(2030, 1, 1)).await.unwrap(), first.into());
    let second = [(
        String::new(),
        Counts {
            calls: 1,
            failures: 0,
            denials: 0,
        },
    )];
    assert_eq!(reader.day(stats.today()).await.unwrap(), second.into());
}

async fn the_error_log_keeps_the_newest_even_in_one_millisecond(backend: Backend) {
    let clock = ManualClock::new(START);
    let instances = [0, 1].map(|_| {
        builder(&clock)
            .errors_per_day(3)
            .start(backend.store.clone())
            .unwrap()
    });
    for (instance, messages) in [(0, &["1", "2", "3", "4"][..]), (1, &["5"]), (0, &["6"])] {
        for message in messages {
            instances[instance].record("pay", Outcome::Failure(message));
        }
        instances[instance].flush().await.unwrap();
    }
    let [stats, _] = &instances;
    clock.advance(MILLISECOND);
    stats.record("ship", Outcome::Failure("7"));
    stats.flush().await.unwrap();

    for (endpoint, expected) in [(Some("pay"), "654"), (None, "7654"), (Some("idle"), "")] {
        let errors = stats
            .reader()
            .errors(stats.today(), endpoint)
            .await
            .unwrap();
        assert_eq!(
            errors
                .iter()
                .map(|error| error.message.as_str())
                .collect::<String>(),
            expected
        );
    }
}

async fn live_qps_is_exact_under_threads(backend: Backend) {
    let (stats, clock) = started(&backend);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..2500).for_each(|_| _ = stats.record("ping", Outcome::Success)));
        }
    });
    clock.advance(SECOND - MILLISECOND);
    assert_eq!(stats.record("ping", Outcome::Success), 10_001);
    clock.advance(MILLISECOND);
    assert_eq!(stats.qps(), 1);
    stats.flush().await.unwrap();
    assert_eq!(
        stats.reader().day(stats.today()).await.unwrap()["ping"].calls,
        10_001
    );
}

async fn the_curve_peaks_over_the_sum_of_instances(backend: Backend) {
    let (one, clock) = started(&backend);
    let other = builder(&clock)
        .start(backend.another_handle().await)
        .unwrap();
    clock.set(at("2030-01-01T00:59:59Z"));
    let start = Timestamp::from_millisecond(clock.now()).unwrap();
    for (by_one, by_other) in [(5, 0), (3, 4), (0, 6)] {
        for (stats, calls) in [(&one, by_one), (&other, by_other)] {
            (0..calls).for_each(|_| _ = stats.record("ping", Outcome::Success));
            stats.flush().await.unwrap();
        }
        clock.advance(SECOND);
    }
    let curve = one
        .reader()
        .curve(start..start + 6 * SECOND, 3 * SECOND)
        .await
        .unwrap();
    let points: Vec<_> = curve
        .iter()
        .map(|point| (point.start, point.average, point.peak))
        .collect();
    assert_eq!(points, [(start, 6.0, 7), (start + 3 * SECOND, 0.0, 0)]);

    let too_long = one
        .reader()
        .curve(Timestamp::MIN..Timestamp::MAX, SECOND)
        .await;
    assert_eq!(too_long.unwrap_err().kind(), ErrorKind::InvalidInput);
}

async fn records_are_written_unasked_and_when_the_recorder_ends(backend: Backend) {
    let (stats, _) = started(&backend);
    let (reader, today) = (stats.reader().clone(), stats.today());
    let written = async |endpoint: &str| {
        while !reader.day(today).await.unwrap().contains_key(endpoint) {
            sleep(10 * MILLISECOND).await;
        }
    };
    stats.record("first", Outcome::Success);
    written("first").await;
    stats.record("last", Outcome::Success);
    drop(stats);
    written("last").await;
}

async fn everything_expires(backend: Backend) {
    let clock = ManualClock::new(START);
    let stats = builder(&clock)
        .retention_days(2)
        .curve_hours(1)
        .start(backend.store.clone())
        .unwrap();
    stats.record("pay", Outcome::Failure("no"));
    stats.flush().await.unwrap();
    for (now, keys) in [
        ("2030-01-01T01:59Z", 3),
        ("2030-01-03T23:59+08", 2),
        ("2030-01-04T00:00+08", 0),
    ] {
        backend.set_time(at(now)).await;
        assert_eq!(backend.store.list("").await.unwrap().len(), keys, "{now}");
    }
}

async fn endpoints_and_messages_are_bounded(backend: Backend) {
    let stats = builder(&ManualClock::new(START))
        .max_endpoints(300)
        .start(backend.store.clone())
        .unwrap();
    let long = "é".repeat(1 << 20);
    stats.record(&long, Outcome::Failure(&long));
    for endpoint in 0..1000 {
        stats.record(&endpoint.to_string(), Outcome::Success);
    }
    stats.flush().await.unwrap();
    let day = stats.reader().day(stats.today()).await.unwrap();
    assert_eq!((day.len(), day[OTHER_ENDPOINTS].calls), (301, 701));
    let errors = stats
        .reader()
        .errors(stats.today(), Some(&long))
        .await
        .unwrap();
    assert_eq!(
        (errors[0].endpoint.len(), errors[0].message.len()),
        (200, 2048)
    );
}

async fn what_the_store_refuses_is_counted_and_spares_the_rest(backend: Backend) {
    backend
        .store
        .set_nx_ex("s1:shop:{shop}:day:2030-01-01", b"taken", DAY.into())
        .await
        .unwrap();
    let (stats, _) = started(&backend);
    stats.record("pay", Outcome::Failure("no"));
    // The background write may meet the error first.
    let _ = stats.flush().await;
    assert_eq!(
        stats.dropped(),
        Dropped {
            calls: 1,
            failures: 1,
            ..Dropped::default()
        }
    );
    assert_eq!(
        stats
            .reader()
            .errors(stats.today(), Some("pay"))
            .await
            .unwrap()
            .len(),
        1
    );
}
