//! What has been recorded since the last write. This is all that a request touches.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::ops::Range;

use jiff::civil::Date;

use super::layout::{StoredError, clip_endpoint, clip_message};
use super::{Counts, OTHER_ENDPOINTS, Outcome};
use crate::UnixMillis;
use crate::calendar::Calendar;

/// Oldest first.
pub(super) type Errors = VecDeque<StoredError>;

#[derive(Debug, Default)]
pub(super) struct Activity {
    pub(super) counts: Counts,
    pub(super) errors: Errors,
}

#[derive(Debug)]
pub(super) struct Day {
    pub(super) date: Date,
    pub(super) window: Range<UnixMillis>,
    pub(super) endpoints: HashMap<String, Activity>,
}

#[derive(Debug, Default)]
pub(super) struct Recorded {
    pub(super) days: Vec<Day>,
    /// Seconds since the epoch, and the calls in each.
    pub(super) seconds: Vec<(i64, u64)>,
}

#[derive(Debug)]
pub(super) struct Tally {
    calendar: Calendar,
    max_endpoints: usize,
    max_errors: usize,
    /// It keeps its endpoints between writes, which is how their number is bounded.
    today: Day,
    /// The seconds, and any days that have ended.
    recorded: Recorded,
    /// The milliseconds of the last second that had calls, and how many.
    recent: VecDeque<(UnixMillis, u64)>,
    recent_total: u64,
}

impl Tally {
    pub(super) fn new(calendar: Calendar, max_endpoints: usize, max_errors: usize) -> Self {
        Self {
            calendar,
            max_endpoints,
            max_errors,
            today: Day {
                date: Date::ZERO,
                window: 0..0,
                endpoints: HashMap::new(),
            },
            recorded: Recorded::default(),
            recent: VecDeque::new(),
            recent_total: 0,
        }
    }

    pub(super) fn calendar(&self) -> &Calendar {
        &self.calendar
    }

    /// Returns the live QPS.
    pub(super) fn record(&mut self, now: UnixMillis, endpoint: &str, outcome: Outcome<'_>) -> u64 {
        if !self.today.window.contains(&now) {
            let (date, window) = (self.calendar.date(now), self.calendar.window(now));
            let ended = mem::replace(
                &mut self.today,
                Day {
                    date,
                    window,
                    endpoints: HashMap::new(),
                },
            );
            self.recorded.days.push(ended);
        }
        let (endpoints, endpoint) = (&mut self.today.endpoints, clip_endpoint(endpoint));
        if let Some(activity) = endpoints.get_mut(endpoint) {
            activity.add(now, outcome, self.max_errors);
        } else {
            let endpoint = if endpoints.len() < self.max_endpoints {
                endpoint
            } else {
                OTHER_ENDPOINTS
            };
            endpoints
                .entry(endpoint.into())
                .or_default()
                .add(now, outcome, self.max_errors);
        }

        match self.recorded.seconds.last_mut() {
            Some((second, calls)) if *second == now / 1000 => *calls += 1,
            _ => self.recorded.seconds.push((now / 1000, 1)),
        }
        self.qps(now);
        match self.recent.back_mut() {
            Some((instant, calls)) if *instant == now => *calls += 1,
            _ => self.recent.push_back((now, 1)),
        }
        self.recent_total += 1;
        self.recent_total
    }

    pub(super) fn qps(&mut self, now: UnixMillis) -> u64 {
        while let Some((_, calls)) = self
            .recent
            .pop_front_if(|(instant, _)| *instant <= now - 1000)
        {
            self.recent_total -= calls;
        }
        // After the clock steps back, some calls lie ahead.
        while let Some((_, calls)) = self.recent.pop_back_if(|(instant, _)| *instant > now) {
            self.recent_total -= calls;
        }
        self.recent_total
    }

    pub(super) fn drain(&mut self) -> Recorded {
        let mut recorded = mem::take(&mut self.recorded);
        if !recorded.seconds.is_empty() {
            let active = self
                .today
                .endpoints
                .iter_mut()
                .filter(|(_, activity)| activity.counts.calls > 0);
            let endpoints = active
                .map(|(name, activity)| (name.clone(), mem::take(activity)))
                .collect();
            recorded.days.push(Day {
                date: self.today.date,
                window: self.today.window.clone(),
                endpoints,
            });
        }
        recorded
    }
}

impl Activity {
    fn add(&mut self, now: UnixMillis, outcome: Outcome<'_>, max_errors: usize) {
        self.counts.calls += 1;
        match outcome {
            Outcome::Success => {}
            Outcome::Denied => self.counts.denials += 1,
            Outcome::Failure(message) => {
                self.counts.failures += 1;
                if self.errors.len() == max_errors {
                    self.errors.pop_front();
                }
                self.errors.push_back(StoredError {
                    number: None,
                    at: now,
                    message: clip_message(message).into(),
                });
            }
        }
    }
}
