//! Measuring one row: speed, exactness and memory.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::contenders::Contender;
use crate::load::{self, Callers, RACE_LIMIT, RACERS, Run};
use crate::results::{Figures, PeerResult, RowResult};
use crate::rows::{MOST_SUBJECTS, Row};

/// Shared among a row's subjects, this is more calls than any contender makes in a row.
const ALLOWANCE: u32 = 2_000_000_000;

const RACES: usize = 20;

pub struct Bench {
    runs: usize,
    run_time: Duration,
    /// Where stores keep their files.
    scratch: PathBuf,
    admitted: HashMap<Contender, RangeInclusive<usize>>,
    bytes: HashMap<Contender, f64>,
}

impl Bench {
    pub fn new(runs: usize, run_time: Duration, scratch: PathBuf) -> Self {
        Self {
            runs,
            run_time,
            scratch,
            admitted: HashMap::new(),
            bytes: HashMap::new(),
        }
    }

    pub fn measure(&mut self, row: Row) -> Result<RowResult> {
        let peers = row.peers.iter().map(|&(peer, _)| peer);
        let contenders: Vec<_> = [row.ours]
            .into_iter()
            .chain(peers)
            .chain(row.baseline)
            .collect();
        let runs = self.take_turns(&row, &contenders)?;

        let mut figures = Vec::new();
        for (contender, runs) in contenders.into_iter().zip(runs) {
            let admitted = contender.limits().then(|| self.admitted(contender));
            let bytes = (row.subjects == MOST_SUBJECTS).then(|| self.bytes(contender));
            figures.push(Figures::new(
                contender,
                runs,
                admitted.transpose()?,
                bytes.transpose()?,
            ));
        }
        let baseline = row.baseline.and_then(|_| figures.pop());
        let ours = figures.remove(0);
        let compare =
            |(figures, (_, target))| PeerResult::new(&ours, figures, baseline.as_ref(), target);
        Ok(RowResult {
            peers: figures.into_iter().zip(row.peers).map(compare).collect(),
            name: row.name,
            ours,
            baseline,
        })
    }

    /// Times the contenders in turn, so that a change in the machine's mood reaches them all.
    fn take_turns(&self, row: &Row, contenders: &[Contender]) -> Result<Vec<Vec<Run>>> {
        let subjects = load::shuffled_subjects(row.subjects);
        let mut field = Vec::new();
        for contender in contenders {
            let started = contender.start(ALLOWANCE / row.subjects as u32, &self.scratch)?;
            if contender.limits() {
                started.entrant.fill(row.callers, row.subjects);
            }
            started
                .entrant
                .run(row.callers, &subjects, self.run_time / 2);
            field.push((started, Vec::new()));
        }
        for round in 0..self.runs {
            for turn in 0..contenders.len() {
                let (started, runs) = &mut field[(round + turn) % contenders.len()];
                runs.push(started.entrant.run(row.callers, &subjects, self.run_time));
            }
        }
        Ok(field.into_iter().map(|(_, runs)| runs).collect())
    }

    /// The fewest and the most admitted, over races among tasks and among threads.
    fn admitted(&mut self, contender: Contender) -> Result<RangeInclusive<usize>> {
        if !self.admitted.contains_key(&contender) {
            let started = contender.start(RACE_LIMIT, &self.scratch)?;
            let kinds = [Callers::Tasks(RACERS), Callers::Threads(RACERS)];
            let race = |number| {
                started
                    .entrant
                    .race(kinds[number % 2], &load::subject(number))
            };
            let mut counts: Vec<_> = (0..RACES).map(race).collect();
            counts.sort_unstable();
            self.admitted
                .insert(contender, counts[0]..=counts[RACES - 1]);
        }
        Ok(self.admitted[&contender].clone())
    }

    /// Asks a new process, in which no memory that another contender freed can be reused.
    fn bytes(&mut self, contender: Contender) -> Result<f64> {
        if !self.bytes.contains_key(&contender) {
            let name = contender
                .to_possible_value()
                .context("a contender has no name")?;
            let mut child = Command::new(std::env::current_exe()?);
            child
                .args(["--weigh", name.get_name(), "--out"])
                .arg(&self.scratch);
            self.bytes.insert(contender, number_printed_by(&mut child)?);
        }
        Ok(self.bytes[&contender])
    }

    /// By how many bytes each subject grows this process's resident memory.
    pub fn weigh(&self, contender: Contender) -> Result<f64> {
        let mut ps = Command::new("ps");
        ps.args(["-o", "rss=", "-p", &std::process::id().to_string()]);
        let kib_before = number_printed_by(&mut ps)?;
        let started = contender.start(RACE_LIMIT, &self.scratch)?;
        started.entrant.fill(Callers::Threads(1), MOST_SUBJECTS);
        Ok((number_printed_by(&mut ps)? - kib_before) * 1024.0 / MOST_SUBJECTS as f64)
    }
}

fn number_printed_by(command: &mut Command) -> Result<f64> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
}
