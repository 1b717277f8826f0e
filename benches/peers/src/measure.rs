//! Measuring one row: speed, exactness and memory.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::contenders::Contender;
use crate::load::{Callers, RACE_LIMIT, RACERS, Run, Subjects};
use crate::results::{Figures, PeerResult, RowResult};
use crate::rows::{Entry, Row};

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

    pub fn measure(&mut self, row: &Row) -> Result<RowResult> {
        let is_built = |(_, entry): &(usize, &Entry)| entry.contender.is_built();
        let (places, entries): (Vec<_>, Vec<_>) =
            row.entries().enumerate().filter(is_built).unzip();
        let runs = self.take_turns(row, &entries)?;

        let mut figures = Vec::new();
        for ((place, entry), runs) in places.into_iter().zip(entries).zip(runs) {
            let contender = entry.contender;
            let admitted = contender.is_limited().then(|| self.admitted(contender));
            let bytes = row.most_bytes.map(|_| self.bytes(contender, row, place));
            figures.push(Figures::new(
                *entry,
                runs,
                admitted.transpose()?,
                bytes.transpose()?,
            ));
        }
        let baseline = row.baseline.and_then(|_| figures.pop());
        let ours = figures.remove(0);
        let compare = |figures| PeerResult::new(&ours, figures, baseline.as_ref());
        Ok(RowResult {
            peers: figures.into_iter().map(compare).collect(),
            name: row.name.clone(),
            most_bytes: row.most_bytes,
            ours,
            baseline,
        })
    }

    /// Times the contenders in turn, so that a change in the machine's mood reaches them all.
    fn take_turns(&self, row: &Row, entries: &[&Entry]) -> Result<Vec<Vec<Run>>> {
        let (callers, run_time) = (row.callers, self.run_time * row.stretch);
        let mut field = Vec::new();
        for &&Entry {
            contender,
            subjects,
            ..
        } in entries
        {
            let started = contender.start(ALLOWANCE / subjects.count as u32, &self.scratch)?;
            if contender.remembers() {
                started.entrant.fill(callers, subjects);
            }
            let names = subjects.shuffled();
            started.entrant.run(callers, &names, run_time / 2);
            field.push((started, names, Vec::new()));
        }
        for round in 0..self.runs {
            for turn in 0..entries.len() {
                let (started, names, runs) = &mut field[(round + turn) % entries.len()];
                let before = started.redis_cpu();
                let mut run = started.entrant.run(callers, names, run_time);
                run.redis_cpu = started
                    .redis_cpu()
                    .zip(before)
                    .map(|(after, before)| after - before);
                runs.push(run);
            }
        }
        Ok(field.into_iter().map(|(.., runs)| runs).collect())
    }

    /// The fewest and the most admitted, over races among tasks and among threads.
    fn admitted(&mut self, contender: Contender) -> Result<RangeInclusive<usize>> {
        if !self.admitted.contains_key(&contender) {
            let started = contender.start(RACE_LIMIT, &self.scratch)?;
            let kinds = [Callers::Tasks(RACERS), Callers::Threads(RACERS)];
            let race = |number| {
                started
                    .entrant
                    .race(kinds[number % 2], &Subjects::plain(RACES).name(number))
            };
            let mut counts: Vec<_> = (0..RACES).map(race).collect();
            counts.sort_unstable();
            self.admitted
                .insert(contender, counts[0]..=counts[RACES - 1]);
        }
        Ok(self.admitted[&contender].clone())
    }

    /// Asks a new process, in which no memory that another contender freed can be reused.
    fn bytes(&mut self, contender: Contender, row: &Row, place: usize) -> Result<f64> {
        if !self.bytes.contains_key(&contender) {
            let mut child = Command::new(std::env::current_exe()?);
            child
                .args([&row.name, "--weigh", &place.to_string(), "--out"])
                .arg(&self.scratch);
            self.bytes.insert(contender, number_printed_by(&mut child)?);
        }
        Ok(self.bytes[&contender])
    }

    /// By how many bytes each subject grows this process's resident memory.
    pub fn weigh(&self, entry: &Entry) -> Result<f64> {
        let mut ps = Command::new("ps");
        ps.args(["-o", "rss=", "-p", &std::process::id().to_string()]);
        let kib_before = number_printed_by(&mut ps)?;
        let started = entry.contender.start(RACE_LIMIT, &self.scratch)?;
        started.entrant.fill(Callers::Threads(1), entry.subjects);
        Ok((number_printed_by(&mut ps)? - kib_before) * 1024.0 / entry.subjects.count as f64)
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
