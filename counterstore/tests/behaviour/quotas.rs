use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use counterstore::{
    Allowance, ErrorKind, OnFailure, Period, Quota, Refunded, Store, TimeZone, Timestamp, time_zone,
};
use counterstore_test_support::backends::{Backend, Trial, on_every_backend};
use tokio::sync::Notify;

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    on_every_backend![
        a_cold_quota_admits_its_balance_after_one_load,
        of_two_processes_one_load_wins_and_no_spending_is_lost,
        a_slow_loader_cannot_store_a_stale_allowance,
        spending_not_yet_in_the_database_survives_a_top_up,
        a_failed_load_admits_nobody_and_stores_nothing,
        a_loader_that_hangs_times_out,
        a_load_that_is_always_overtaken_admits_nobody,
        a_cancelled_load_is_taken_over,
        a_balance_ends_at_local_midnight_or_when_told,
        receipts_ids_and_joined_limits_work_on_a_quota,
    ]
}

/// The application's side: what it has granted and recorded, and a way to stall one read.
#[derive(Default)]
struct Database {
    granted: AtomicU64,
    used: AtomicU64,
    reads: AtomicU64,
    down: AtomicBool,
    stall_next: AtomicBool,
    stalled: Notify,
    resume: Notify,
}

impl Database {
    fn granting(granted: u64) -> Arc<Self> {
        Arc::new(Self {
            granted: granted.into(),
            ..Self::default()
        })
    }

    fn quota(self: &Arc<Self>, store: &Store) -> Quota {
        let database = self.clone();
        let builder = Quota::builder("sms")
            .time_zone(TimeZone::UTC)
            .on_failure(OnFailure::Allow);
        builder
            .build(store.clone(), move |_, _| database.clone().read())
            .unwrap()
    }

    async fn read(self: Arc<Self>) -> io::Result<Allowance> {
        self.reads.fetch_add(1, SeqCst);
        let allowance = Allowance::new(self.granted.load(SeqCst)).used(self.used.load(SeqCst));
        if self.stall_next.swap(false, SeqCst) {
            self.stalled.notify_one();
            self.resume.notified().await;
        }
        match self.down.load(SeqCst) {
            true => Err(io::Error::other("the database is down")),
            false => Ok(allowance),
        }
    }

    /// Starts a take whose load has read the database and not yet answered.
    async fn stalled_take(&self, quota: &Quota) -> tokio::task::JoinHandle<bool> {
        self.stall_next.store(true, SeqCst);
        let quota = quota.clone();
        let take = tokio::spawn(async move { allowed(quota.call("alice")).await });
        self.stalled.notified().await;
        take
    }
}

async fn a_cold_quota_admits_its_balance_after_one_load(backend: Backend) {
    let database = Database::granting(10);
    let quota = database.quota(&backend.store);
    let admitted = admitted_of(50, |_| {
        let quota = quota.clone();
        async move { quota.take("alice").await }
    });
    assert_eq!(admitted.await, 10);
    assert_eq!(database.reads.load(SeqCst), 1);
}

async fn of_two_processes_one_load_wins_and_no_spending_is_lost(backend: Backend) {
    let database = Database::granting(10);
    let slow = database.stalled_take(&database.quota(&backend.store)).await;
    let other = database.quota(&backend.another_handle().await);
    assert!(allowed(other.call("alice").cost(7)).await);
    database.resume.notify_one();
    assert!(slow.await.unwrap());
    assert_eq!(remaining(other.call("alice")).await, 2);
}

async fn a_slow_loader_cannot_store_a_stale_allowance(backend: Backend) {
    let database = Database::granting(0);
    let quota = database.quota(&backend.store);
    let slow = database.stalled_take(&quota).await;
    database.granted.store(500, SeqCst);
    database
        .quota(&backend.another_handle().await)
        .invalidate("alice")
        .await
        .unwrap();
    database.resume.notify_one();
    assert!(slow.await.unwrap());
    assert_eq!(remaining(quota.call("alice")).await, 499);
}

async fn spending_not_yet_in_the_database_survives_a_top_up(backend: Backend) {
    let database = Database::granting(120);
    database.used.store(20, SeqCst);
    let quota = database.quota(&backend.store);
    assert!(allowed(quota.call("alice").cost(100)).await);
    assert!(!allowed(quota.call("alice")).await);

    database.granted.store(170, SeqCst);
    quota.invalidate("alice").await.unwrap();
    assert_eq!(remaining(quota.call("alice")).await, 50);

    assert!(quota.reset("alice").await.unwrap());
    assert_eq!(remaining(quota.call("alice")).await, 150);
}

async fn a_failed_load_admits_nobody_and_stores_nothing(backend: Backend) {
    let database = Database::granting(10);
    database.down.store(true, SeqCst);
    let quota = database.quota(&backend.store);
    let error = quota.take("alice").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LoadFailed);
    assert_eq!(error.source().unwrap().to_string(), "the database is down");
    assert_eq!(backend.store.list("").await.unwrap(), [""; 0]);

    database.down.store(false, SeqCst);
    assert!(allowed(quota.call("alice")).await);
}

async fn a_loader_that_hangs_times_out(backend: Backend) {
    let builder = Quota::builder("sms")
        .time_zone(TimeZone::UTC)
        .load_timeout(10 * MILLISECOND);
    let quota = builder.build(backend.store.clone(), |_, _| {
        std::future::pending::<io::Result<_>>()
    });
    let error = quota.unwrap().take("alice").await.unwrap_err();
    assert!(
        error.to_string().contains("took longer than 10ms"),
        "{error}"
    );
    assert_eq!(backend.store.list("").await.unwrap(), [""; 0]);
}

async fn a_load_that_is_always_overtaken_admits_nobody(backend: Backend) {
    let topping_up = Database::granting(0).quota(&backend.store);
    let builder = Quota::builder("sms")
        .time_zone(TimeZone::UTC)
        .on_failure(OnFailure::Allow);
    let quota = builder.build(backend.store.clone(), move |subject, _| {
        let topping_up = topping_up.clone();
        async move {
            topping_up
                .invalidate(&subject)
                .await
                .map(|()| Allowance::new(0))
        }
    });
    assert_eq!(
        quota.unwrap().take("alice").await.unwrap_err().kind(),
        ErrorKind::LoadFailed
    );
}

async fn a_cancelled_load_is_taken_over(backend: Backend) {
    let database = Database::granting(10);
    let quota = database.quota(&backend.store);
    let leader = database.stalled_take(&quota).await;
    let (follower, ()) = tokio::join!(quota.take("alice"), async { leader.abort() });
    assert_eq!(follower.unwrap().remaining(), 9);
}

async fn a_balance_ends_at_local_midnight_or_when_told(backend: Backend) {
    let renewal: Timestamp = "2030-01-20T09:30:00Z".parse().unwrap();
    let load = move |subject: String, period: Period| async move {
        assert_eq!(period.end.as_second() - period.start.as_second(), 86_400);
        io::Result::Ok(if subject == "monthly" {
            Allowance::new(1).until(renewal)
        } else {
            Allowance::new(1)
        })
    };
    let builder = Quota::builder("sms").time_zone(time_zone("Asia/Shanghai").unwrap());
    let quota = builder.build(backend.store.clone(), load).unwrap();
    assert_eq!(
        quota.take("daily").await.unwrap().reset_at().to_string(),
        "2030-01-01T16:00:00Z"
    );
    assert_eq!(quota.take("monthly").await.unwrap().reset_at(), renewal);

    backend.set_time(at("2030-01-01T15:59:59.999Z")).await;
    assert_eq!(
        quota.take("daily").await.unwrap().retry_after(),
        Some(MILLISECOND)
    );
    backend.advance(MILLISECOND).await;
    assert!(allowed(quota.call("daily")).await);
    assert!(!allowed(quota.call("monthly")).await);

    backend.set_time(renewal.as_millisecond()).await;
    assert!(
        quota
            .take("monthly")
            .await
            .unwrap_err()
            .to_string()
            .contains("ended at")
    );
}

async fn receipts_ids_and_joined_limits_work_on_a_quota(backend: Backend) {
    let quota = Database::granting(10).quota(&backend.store);
    let pace = limiter(&backend.store, "pace", &["1/1h"]);
    let receipt = reserve(pace.call("alice").and(quota.call("alice").cost(6)).id("1")).await;
    assert!(
        pace.call("alice")
            .and(quota.call("alice").cost(6))
            .id("1")
            .take()
            .await
            .unwrap()
            .is_replay()
    );
    assert!(!allowed(pace.call("alice").and(quota.call("alice"))).await);

    quota.invalidate("alice").await.unwrap();
    assert_eq!(
        receipt.settle(&backend.store, 2).await.unwrap(),
        Refunded::Applied
    );
    assert_eq!(remaining(quota.call("alice")).await, 8);
}
