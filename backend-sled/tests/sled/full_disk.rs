//! A real file system runs out of room: a small tmpfs, in a namespace that needs no privileges.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use counterstore_core::{CounterStore, Error, ErrorKind, List, ManualClock, Op};
use counterstore_sled::{Durability, SledStore};
use futures_util::future::join_all;
use libtest_mimic::{Completion, Trial};

use crate::child::Child;
use crate::support::{IN_AN_HOUR, START, Site, counter, open};

pub(crate) fn trials() -> Vec<Trial> {
    let trial = |name: &str, durability: Durability| {
        let trial = Trial::ignorable_test(format!("full_disk::{name}"), move || {
            if !can_mount() {
                return Ok(Completion::ignored_with(
                    "`unshare` cannot mount a tmpfs here",
                ));
            }
            let site = Site::new();
            let command = on_small_disk(site.path(), &env::current_exe().unwrap());
            Child::start_with(command, &format!("fill {durability:?}"), site.path()).finish();
            Ok(Completion::Completed)
        });
        // nextest counts a test that skips itself as a pass.
        trial.with_ignored_flag(env::var_os("NEXTEST").is_some() && !can_mount())
    };
    vec![
        trial(
            "gives_errors_and_no_false_acknowledgement",
            Durability::Commit,
        ),
        trial(
            "periodic_gives_errors_and_keeps_whole_lists",
            Durability::Periodic,
        ),
    ]
}

fn can_mount() -> bool {
    let probe = on_small_disk(Site::new().path(), Path::new("true")).output();
    probe.is_ok_and(|output| output.status.success())
}

fn on_small_disk(mount_point: &Path, program: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--mount", "sh", "-c"]);
    command.arg(r#"mount -t tmpfs -o size=64m tmpfs "$0" && exec "$1""#);
    command.args([mount_point, program]);
    command
}

/// The child. Depending on the room, the journal, a checkpoint or closing is the first to fail.
pub(crate) async fn fill(disk: &Path, durability: Durability) {
    let (path, clock) = (disk.join("store"), ManualClock::new(START));
    let ballast = disk.join("ballast");
    for (room, rounds) in [
        (0, None),
        (600 << 10, None),
        (12 << 20, None),
        (1100 << 10, Some(8)),
    ] {
        let store = open(&path, durability, &clock).await;
        add(&store, "before").await.unwrap();
        store.close().await.unwrap();
        let store = open(&path, durability, &clock).await;
        take_all_but(room, &ballast);

        let writers = (0..8).map(|writer| write_until_error(&store, writer, rounds));
        let (acknowledged, unknown): (Vec<i64>, Vec<i64>) =
            join_all(writers).await.into_iter().unzip();
        let closed = store.close().await;
        match &closed {
            Ok(()) => assert!(rounds.is_some(), "closing hid the failure"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Full, "{error}"),
        }
        let error = store.get("count").await.unwrap_err();
        assert!(!error.outcome_unknown(), "{error}");
        // With the disk still full, opening may fail, but must do no harm.
        let builder = SledStore::builder(&path).clock(Arc::new(clock.clone()));
        if let Err(error) = builder.open().await {
            assert_eq!(error.kind(), ErrorKind::Full, "{error}");
        }

        fs::remove_file(&ballast).unwrap();
        let store = open(&path, durability, &clock).await;
        let most = 1 + acknowledged.iter().chain(&unknown).sum::<i64>();
        let least = match durability {
            Durability::Periodic if closed.is_err() => 1,
            _ => 1 + acknowledged.iter().sum::<i64>(),
        };
        let stored = counter(&store, "count").await;
        assert!(
            (least..=most).contains(&stored),
            "{least} <= {stored} <= {most}"
        );
        assert_eq!(store.list("value ").await.unwrap().len() as i64, stored);
        add(&store, "after").await.unwrap();
        store.close().await.unwrap();
        fs::remove_dir_all(&path).unwrap();
    }
}

fn take_all_but(room: u64, ballast: &Path) {
    let mut file = File::create(ballast).unwrap();
    while file.write_all(&[0; 1 << 16]).is_ok() {}
    file.set_len(file.metadata().unwrap().len() - room).unwrap();
}

/// Returns how many writes were acknowledged, and how many have an unknown outcome.
async fn write_until_error(store: &SledStore, writer: usize, rounds: Option<i64>) -> (i64, i64) {
    let mut acknowledged = 0;
    while rounds != Some(acknowledged) {
        if let Err(error) = add(store, &format!("{writer} {acknowledged}")).await {
            assert_eq!(error.kind(), ErrorKind::Full, "{error}");
            return (acknowledged, error.outcome_unknown().into());
        }
        acknowledged += 1;
    }
    (acknowledged, 0)
}

async fn add(store: &SledStore, name: &str) -> Result<(), Error> {
    let (key, expiry) = (&format!("value {name}"), IN_AN_HOUR);
    let ops = [
        Op::SetNx {
            key,
            value: &[1; 12_000],
            expiry,
        },
        Op::Incr {
            key: "count",
            by: 1,
            expiry,
        },
    ];
    store.apply(List::new(&ops)?).await.map(drop)
}
