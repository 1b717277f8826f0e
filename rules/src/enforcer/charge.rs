//! One store call's charge, from its decision until it is settled.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use counterstore::bounds::MAX_COUNT;
use counterstore::{Algorithm, Decision, Limit, Receipt, Reservation, Store};
use smallvec::SmallVec;

use super::bound::RuleId;
use crate::LOG;

/// One of the calls that are joined.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) source: Source,
    /// Where its subject stands among those of its bill.
    pub(super) subject: Range<usize>,
    pub(super) reserved: u64,
    pub(super) refunds_failure: bool,
    actual: AtomicU64,
    refunded: AtomicBool,
}

pub(super) type Parts = SmallVec<[Part; 1]>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Rule(RuleId),
    /// By its position in the request's terms.
    Quota(usize),
}

impl Part {
    /// At least 1 is reserved, or there would be nothing to record the real cost against.
    #[inline]
    pub(super) fn new(source: Source, subject: Range<usize>, cost: u64) -> Self {
        Self {
            source,
            subject,
            reserved: cost.clamp(1, MAX_COUNT),
            refunds_failure: false,
            actual: cost.min(MAX_COUNT).into(),
            refunded: false.into(),
        }
    }

    #[inline]
    pub(super) fn is_guard(&self) -> bool {
        matches!(self.source, Source::Rule(RuleId::Guard(_)))
    }

    pub(super) fn set_cost(&self, cost: u64) {
        self.actual.store(cost.min(MAX_COUNT), Relaxed);
    }

    /// What it will have cost, if its handler `is_done`, and otherwise what the store has of it.
    #[inline]
    pub(super) fn cost(&self, is_done: bool) -> u64 {
        match (self.is_refunded(), is_done) {
            (true, _) => 0,
            (false, true) => self.actual.load(Relaxed),
            (false, false) => self.reserved,
        }
    }

    #[inline]
    fn is_refunded(&self) -> bool {
        self.refunded.load(Relaxed)
    }

    #[inline]
    fn is_misjudged(&self) -> bool {
        !self.is_refunded() && self.actual.load(Relaxed) != self.reserved
    }
}

#[derive(Debug)]
pub(super) struct Charge {
    pub(super) decision: Decision,
    /// `None` if the store failed and the request was let through.
    pub(super) receipt: Option<Receipt>,
    pub(super) parts: Parts,
    /// What the same request would be told now, where the headers need that.
    pub(super) next: Option<Box<Decision>>,
}

impl Charge {
    /// The parts of the rule or quota called `name`, each once for every rate that it has.
    pub(super) fn parts_called<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Part> {
        let limits = self.decision.limits().iter();
        let named = limits.filter(move |limit| limit.name().eq_ignore_ascii_case(name));
        named.map(|limit| &self.parts[limit.part()])
    }

    /// Whether a cost has to be corrected, or a place given up, when the response ends.
    #[inline]
    pub(super) fn is_unsettled(&self) -> bool {
        self.receipt.is_some()
            && (self.parts.iter().any(Part::is_misjudged)
                || self.decision.limits().iter().any(is_of_places))
    }

    /// Gives back the parts that `is_due` picks, given each with its name. Places stay taken.
    pub(super) async fn refund(&self, store: &Store, is_due: impl Fn(&Part, &str) -> bool) {
        let limits = self.decision.limits();
        let is_due = |limit: &Limit| {
            let part = &self.parts[limit.part()];
            !part.is_refunded() && !is_of_places(limit) && is_due(part, limit.name())
        };
        let Some(receipt) = self.only(is_due) else {
            return;
        };
        match receipt.refund(store).await {
            Ok(_) => {
                for limit in limits.iter().filter(|limit| is_due(limit)) {
                    self.parts[limit.part()].refunded.store(true, Relaxed);
                }
            }
            Err(error) => {
                tracing::warn!(target: LOG, %error, "a refund failed, and its charge may stand")
            }
        }
    }

    /// What corrects the costs that turned out otherwise, and gives up the places, in one store
    /// call: when it is finished, or in the background when it is dropped.
    pub(super) fn into_reservation(self, store: &Store) -> Option<Reservation> {
        let is_open =
            |limit: &Limit| is_of_places(limit) || self.parts[limit.part()].is_misjudged();
        let mut reservation = Reservation::new(self.only(is_open)?, store);
        for (number, part) in self.parts.iter().enumerate() {
            let known = reservation.set_part(number, part.actual.load(Relaxed));
            known.expect("the receipt has each part of its call");
        }
        Some(reservation)
    }

    fn only(&self, keep: impl Fn(&Limit) -> bool) -> Option<Receipt> {
        let limits = self.decision.limits();
        self.receipt
            .as_ref()?
            .only(|position| keep(&limits[position]))
    }
}

/// Whether its rate is `at once`.
#[inline]
pub(super) fn is_of_places(limit: &Limit) -> bool {
    limit
        .rate()
        .is_some_and(|rate| rate.algorithm() == Algorithm::InFlight)
}
