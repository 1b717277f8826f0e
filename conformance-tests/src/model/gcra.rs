//! GCRA as a bucket of drops: a cost of one is `period` drops, and `amount` drain each millisecond.

use super::{Answer, divide_up, in_range};

/// 36,500 days. Nothing is kept for longer, however slowly it drains.
const LONGEST_DRAIN_MS: i128 = 36_500 * 86_400_000;

#[derive(Clone)]
pub(super) struct Bucket {
    pub(super) amount: i128,
    period: i128,
    /// When the bucket held `drops`.
    pub(super) at: i128,
    drops: i128,
}

impl Bucket {
    pub(super) fn new(amount: i128, period: i128, at: i128) -> Self {
        Self {
            amount,
            period,
            at,
            drops: 0,
        }
    }

    pub(super) fn used(&self, instant: i128) -> i128 {
        divide_up(self.left_of(self.drops, instant - self.at), self.period)
    }

    pub(super) fn add(&mut self, cost: i128, now: i128) {
        self.drops = self.left_of(self.drops, now - self.at) + cost * self.period;
        self.at = self.at.max(now);
    }

    pub(super) fn settle(
        &mut self,
        charged_at: i128,
        cost: i128,
        actual: i128,
        now: i128,
    ) -> Answer<()> {
        self.add((actual - cost).max(0), now);
        let unused = (cost - actual).max(0) * self.period;
        let undrained = self.left_of(cost * self.period, self.at - charged_at);
        self.drops = (self.drops - unused.min(undrained)).max(0);
        in_range(self.used(now)).map(drop)
    }

    pub(super) fn empty_at(&self) -> i128 {
        self.at + self.time_to_drain(self.drops)
    }

    pub(super) fn time_to_drain_cost(&self, cost: i128) -> i128 {
        self.time_to_drain(cost * self.period)
    }

    fn time_to_drain(&self, drops: i128) -> i128 {
        divide_up(drops, self.amount).min(LONGEST_DRAIN_MS)
    }

    fn left_of(&self, drops: i128, elapsed: i128) -> i128 {
        (drops - self.amount * elapsed.max(0)).max(0)
    }
}
