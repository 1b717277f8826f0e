//! What is compared with what, and the ratio that each comparison aims for.

use crate::contenders::Contender::{self, *};
use crate::load::Callers::{self, Tasks, Threads};

/// Memory is measured in the rows that have this many subjects.
pub const MOST_SUBJECTS: usize = 1_000_000;

/// The most memory that the sharded table may take for a subject.
pub const SHARDED_BYTES_TARGET: f64 = 100.0;

/// One kind of work, given to us and to each peer.
pub struct Row {
    pub name: String,
    pub callers: Callers,
    pub subjects: usize,
    pub ours: Contender,
    pub peers: Vec<Peer>,
    /// The same work with no limiter. If given, ratios compare the time added to it.
    pub baseline: Option<Contender>,
}

/// A contender, and how many times as fast as it we aim to be, if there is an aim.
pub type Peer = (Contender, Option<f64>);

pub fn all() -> Vec<Row> {
    let redis = |callers, subjects, evalsha, limitador| {
        let peers = [(Evalsha, Some(evalsha)), (LimitadorRedis, limitador)];
        row("redis", Redis, Tasks(callers), subjects, &peers)
    };
    let mut rows = vec![
        redis(256, 10_000, 2.0, Some(5.0)),
        redis(256, 1, 8.0, None),
        redis(1, 10_000, 0.9, Some(2.0)),
    ];

    for (callers, subjects) in in_memory_work() {
        let target = if subjects == MOST_SUBJECTS { 3.0 } else { 10.0 };
        let peers = [(LimitadorMemory, Some(target)), (LimitadorTuned, None)];
        rows.push(row("moka", Moka, callers, subjects, &peers));
    }
    for (name, ours, target) in [
        ("sharded-sync", ShardedSync, 2.0),
        ("sharded-dyn", ShardedDyn, 1.0),
    ] {
        for (callers, subjects) in in_memory_work() {
            let peers = [(Governor, Some(target)), (GovernorTuned, None)];
            rows.push(row(name, ours, callers, subjects, &peers));
        }
    }

    let disk = |target| [(LimitadorDisk, Some(target))];
    let layers = [(TowerGovernor, Some(2.0))];
    rows.extend([
        row("sled", Sled, Tasks(256), 10_000, &disk(2.0)),
        row("sled", Sled, Tasks(256), 1, &disk(20.0)),
        row("sled", Sled, Tasks(1), 10_000, &[(Append, Some(0.7))]),
        row("sled-periodic", SledPeriodic, Tasks(1), 10_000, &disk(4.0)),
        Row {
            baseline: Some(NoLayer),
            ..row("layer", Layer, Threads(1), 10_000, &layers)
        },
    ]);
    rows
}

fn in_memory_work() -> impl Iterator<Item = (Callers, usize)> {
    let with_threads = |subjects| [(Threads(1), subjects), (Threads(2), subjects)];
    [1, 10_000, MOST_SUBJECTS]
        .into_iter()
        .flat_map(with_threads)
}

fn row(group: &str, ours: Contender, callers: Callers, subjects: usize, peers: &[Peer]) -> Row {
    let who = match callers {
        Threads(threads) => counted(threads, "thread"),
        Tasks(tasks) => counted(tasks, "caller"),
    };
    Row {
        name: format!("{group}/{who}/{}", counted(subjects, "subject")),
        callers,
        subjects,
        ours,
        peers: peers.to_vec(),
        baseline: None,
    }
}

fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1-{noun}"),
        1_000_000.. => format!("{}m-{noun}s", count / 1_000_000),
        1_000.. => format!("{}k-{noun}s", count / 1_000),
        _ => format!("{count}-{noun}s"),
    }
}
