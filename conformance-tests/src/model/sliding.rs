//! A sliding window, with a count for every bucket that was ever charged.

use std::collections::BTreeMap;

use super::divide_up;

#[derive(Clone)]
pub(super) struct Buckets {
    period: i128,
    count_by_start: BTreeMap<i128, i128>,
}

impl Buckets {
    pub(super) fn new(period: i128) -> Self {
        Self {
            period,
            count_by_start: BTreeMap::new(),
        }
    }

    /// The bucket that holds `instant`, or the newest one if the clock has stepped back.
    pub(super) fn current_start(&self, instant: i128) -> i128 {
        (instant / self.period * self.period).max(self.newest())
    }

    pub(super) fn used(&self, instant: i128) -> i128 {
        let start = self.current_start(instant);
        let count = |start| self.count_by_start.get(&start).copied().unwrap_or(0);
        let covered = (start + self.period - instant).min(self.period);
        count(start) + divide_up(count(start - self.period) * covered, self.period)
    }

    pub(super) fn count_mut(&mut self, start: i128) -> &mut i128 {
        self.count_by_start.entry(start).or_default()
    }

    pub(super) fn end_of(&self, start: i128) -> i128 {
        start + 2 * self.period
    }

    /// When the bucket at `start` stops counting, if it is one of the last two.
    pub(super) fn stops_counting(&self, start: i128) -> Option<i128> {
        [0, self.period]
            .contains(&(self.newest() - start))
            .then(|| self.end_of(start))
    }

    fn newest(&self) -> i128 {
        self.count_by_start
            .last_key_value()
            .map_or(0, |(start, _)| *start)
    }
}
