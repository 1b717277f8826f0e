//! What is compared with what, and the ratio that each comparison aims for.

use crate::contenders::Backend::{self, *};
use crate::contenders::Contender::{self, *};
use crate::contenders::Rates::{self, *};
use crate::contenders::Work::{self, *};
use crate::contenders::{Operation, Storage};
use crate::load::Callers::{self, Tasks, Threads};
use crate::load::Subjects;

const USUAL: usize = 10_000;
const MILLION: usize = 1_000_000;
const CROWD: Callers = Tasks(256);
const ONE_RATE: Work = Take(Windows(1));

const SHARDED_BYTES: f64 = 128.0;
const MOKA_BYTES_A_METER: f64 = 350.0;

/// One kind of work, given to us and to each peer.
pub struct Row {
    pub name: String,
    pub callers: Callers,
    pub ours: Entry,
    pub peers: Vec<Entry>,
    /// The same work with no limiter. If given, ratios compare the time added to it.
    pub baseline: Option<Entry>,
    /// The most memory that we may take for a subject. If given, each contender is weighed.
    pub most_bytes: Option<f64>,
    /// How many times as long as usual its runs are.
    pub stretch: u32,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub contender: Contender,
    pub label: &'static str,
    pub subjects: Subjects,
    /// For a peer, how many times as fast as it we aim to be.
    pub target: Option<f64>,
}

pub fn all() -> Vec<Row> {
    [
        redis(),
        redis_meters(),
        postgres(),
        moka(),
        sharded(),
        neighbours(),
        sled(),
        layer(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn redis() -> Vec<Row> {
    let against_script = |group, work, callers, subjects, target| {
        Row::new(group, Ours(Redis, work), callers, subjects).against(Script(work), target)
    };
    let one_rate = |callers, subjects, script, limitador: Option<f64>| {
        against_script("redis", ONE_RATE, callers, subjects, script)
            .against(Limitador(Storage::Redis), limitador)
    };
    let mut rows = vec![
        one_rate(CROWD, USUAL, 2.0, Some(5.0)),
        one_rate(CROWD, 1, 6.0, None),
        one_rate(Tasks(1), USUAL, 0.85, None),
    ];
    let others = [
        ("redis-three-rates", Take(Windows(3))),
        ("redis-with-id", TakeWithId),
        ("redis-settle", Settle),
        ("redis-plain-incr", Plain(Operation::Incr)),
        ("redis-plain-set-nx", Plain(Operation::SetNx)),
        ("redis-plain-hash-incr", Plain(Operation::HashIncr)),
        ("redis-plain-hash-put", Plain(Operation::HashPut)),
        ("redis-plain-decrement", Plain(Operation::Decrement)),
    ];
    rows.extend(others.map(|(group, work)| against_script(group, work, CROWD, USUAL, 2.0)));
    rows
}

/// Each subject gets some tens of calls a second, so logs are long and nearly all are admitted.
fn redis_meters() -> Vec<Row> {
    let row = |group, work: fn(Rates) -> Work, rate| {
        let window = Ours(Redis, work(Spelled("100/1s")));
        Row::new(group, Ours(Redis, work(Spelled(rate))), CROWD, USUAL).against_own(
            "a fixed window",
            window,
            Subjects::plain(USUAL),
            0.5,
        )
    };
    vec![
        row("redis-meter-rolling", Take, "100/1s rolling"),
        row("redis-meter-lock", Take, "100/1s lock 1s"),
        row("redis-meter-at-once", Hold, "100 at once"),
    ]
}

fn postgres() -> Vec<Row> {
    let row = |callers, subjects, target| {
        Row::new("postgres", Ours(Postgres, ONE_RATE), callers, subjects).against(Upsert, target)
    };
    vec![
        row(CROWD, USUAL, Some(3.0)),
        row(CROWD, 1, Some(20.0)),
        row(Tasks(1), USUAL, None),
    ]
}

fn moka() -> Vec<Row> {
    let row = |(callers, subjects)| {
        Row::new("moka", Ours(Moka, ONE_RATE), callers, subjects)
            .against(Limitador(Storage::Memory), 3.0)
            .against(Limitador(Storage::MemoryTuned), None)
            .within(MOKA_BYTES_A_METER)
    };
    // The row fails if a store with default settings cannot hold them.
    let two_rates = Row::new(
        "moka-holds-two-rates",
        Ours(Moka, Take(Windows(2))),
        Threads(1),
        MILLION,
    );
    let two_rates = two_rates.within(2.0 * MOKA_BYTES_A_METER);
    in_memory_work().map(row).chain([two_rates]).collect()
}

fn sharded() -> Vec<Row> {
    let rows = |(group, work)| {
        in_memory_work().map(move |(callers, subjects)| {
            Row::new(group, Ours(Sharded, work), callers, subjects)
                .against(Governor, if subjects == MILLION { 2.0 } else { 1.0 })
                .against(GovernorTuned, None)
                .within(SHARDED_BYTES)
        })
    };
    let ways = [
        ("sharded-sync", TakeSync(Buckets(1))),
        ("sharded-dyn", Take(Buckets(1))),
    ];
    ways.into_iter().flat_map(rows).collect()
}

/// Work that is next to the usual, against our own speed on the usual.
fn neighbours() -> Vec<Row> {
    let rows = |(name, backend): (&str, Backend)| {
        let row = |work, rates, subjects| {
            let group = format!("{name}-{work}");
            Row::new(&group, Ours(backend, Take(rates)), Threads(1), subjects)
        };
        let two_rates = |work, rates, subjects| {
            let (one, same) = (Ours(backend, ONE_RATE), Subjects::plain(subjects));
            row(work, rates, subjects).against_own("one rate", one, same, 1.0 / 2.2)
        };
        let mut escaped = row("escaped", Windows(1), USUAL);
        let (ours, plain) = (escaped.ours.contender, escaped.ours.subjects);
        escaped.ours.subjects.has_braces = true;
        [
            two_rates("two-rates", Windows(2), USUAL),
            // So many that a subject's turn comes less often than each millisecond.
            two_rates("one-expired", WindowAndExpired, 100_000),
            escaped.against_own("no braces", ours, plain, 1.0 / 1.5),
        ]
    };
    [("moka", Moka), ("sharded", Sharded)]
        .into_iter()
        .flat_map(rows)
        .collect()
}

fn sled() -> Vec<Row> {
    let (ours, disk) = (Ours(Sled, ONE_RATE), Limitador(Storage::Disk));
    vec![
        // A run has to span the store's checkpoints and merges, which take up to a second.
        Row {
            stretch: 10,
            ..Row::new("sled", ours, CROWD, MILLION)
                .against(disk, 2.0)
                .against_own("10,000 subjects", ours, Subjects::plain(USUAL), 0.25)
        },
        Row::new("sled", ours, CROWD, USUAL).against(disk, 2.0),
        Row::new("sled", ours, CROWD, 1).against(disk, 20.0),
        Row::new("sled", ours, Tasks(1), USUAL).against(Append, 0.7),
        Row::new(
            "sled-periodic",
            Ours(SledPeriodic, ONE_RATE),
            Tasks(1),
            USUAL,
        )
        .against(disk, 4.0),
    ]
}

fn layer() -> Vec<Row> {
    let mut row = Row::new("layer", OurLayer, Threads(1), USUAL).against(TowerGovernor, 1.0);
    row.baseline = Some(Entry::new(NoLayer, row.ours.subjects));
    vec![row]
}

fn in_memory_work() -> impl Iterator<Item = (Callers, usize)> {
    let with_threads = |subjects| [(Threads(1), subjects), (Threads(2), subjects)];
    [1, USUAL, MILLION].into_iter().flat_map(with_threads)
}

impl Entry {
    fn new(contender: Contender, subjects: Subjects) -> Self {
        Self {
            contender,
            label: contender.label(),
            subjects,
            target: None,
        }
    }
}

impl Row {
    fn new(group: &str, ours: Contender, callers: Callers, subjects: usize) -> Self {
        let who = match callers {
            Threads(threads) => counted(threads, "thread"),
            Tasks(tasks) => counted(tasks, "caller"),
        };
        Self {
            name: format!("{group}/{who}/{}", counted(subjects, "subject")),
            callers,
            ours: Entry::new(ours, Subjects::plain(subjects)),
            peers: Vec::new(),
            baseline: None,
            most_bytes: None,
            stretch: 1,
        }
    }

    fn against(mut self, peer: Contender, target: impl Into<Option<f64>>) -> Self {
        self.peers.push(Entry {
            target: target.into(),
            ..Entry::new(peer, self.ours.subjects)
        });
        self
    }

    /// Adds counterstore itself as a peer, on other work.
    fn against_own(
        mut self,
        label: &'static str,
        contender: Contender,
        subjects: Subjects,
        target: f64,
    ) -> Self {
        self.peers.push(Entry {
            contender,
            label,
            subjects,
            target: Some(target),
        });
        self
    }

    /// Only a million subjects outweigh a store's fixed costs.
    fn within(mut self, bytes: f64) -> Self {
        self.most_bytes = (self.ours.subjects.count == MILLION).then_some(bytes);
        self
    }

    /// One line for each target whose peer this build lacks.
    pub fn unmeasured(&self) -> impl Iterator<Item = String> {
        let is_lacking = |peer: &&Entry| peer.target.is_some() && !peer.contender.is_built();
        let lacking = self.peers.iter().filter(is_lacking);
        lacking.map(|peer| format!("{}: not measured against {}", self.name, peer.label))
    }

    /// Ours, the peers, then the baseline.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        [&self.ours]
            .into_iter()
            .chain(&self.peers)
            .chain(&self.baseline)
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
