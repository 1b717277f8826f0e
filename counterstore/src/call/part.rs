//! One policy and one subject in a call, and the checks on joining such parts.

use std::borrow::Cow;
use std::sync::Arc;

use counterstore_core::charges::Subject;

use crate::meter::PolicyMeter;
use crate::policy::Policy;
use crate::settings::check_size;
use crate::terms::{Terms, applies_to_nothing, check_plan};
use crate::{Rate, Result, TimeZone, invalid};

#[derive(Clone, Debug)]
pub(crate) struct Part<'a> {
    pub(super) policy: &'a Arc<Policy>,
    pub(super) subject: Subject<'a>,
    pub(super) cost: Option<u64>,
    terms: Cow<'a, Arc<Terms>>,
}

/// A call's parts, each with its meters.
pub(super) trait WithMeters<'a>:
    Iterator<Item = (&'a Part<'a>, &'a [PolicyMeter])> + Clone
{
}

impl<'a, T: Iterator<Item = (&'a Part<'a>, &'a [PolicyMeter])> + Clone> WithMeters<'a> for T {}

#[inline]
pub(super) fn with_meters<'a>(parts: &'a [Part<'a>]) -> impl WithMeters<'a> {
    parts.iter().map(|part| (part, part.meters()))
}

impl<'a> Part<'a> {
    #[inline]
    pub(crate) fn new(policy: &'a Arc<Policy>, subject: Subject<'a>) -> Self {
        Self {
            policy,
            subject,
            cost: None,
            terms: Cow::Borrowed(&policy.terms),
        }
    }

    #[inline]
    pub(super) fn cost(&self) -> u64 {
        self.cost.unwrap_or(1)
    }

    /// The meters that this call charges, at its rates.
    #[inline]
    pub(super) fn meters(&self) -> &[PolicyMeter] {
        &self.terms.meters
    }

    /// The rates that show in the decision instead, if it charges none.
    #[inline]
    pub(super) fn uncounted(&self) -> &[Option<Rate>] {
        &self.terms.uncounted
    }

    pub(super) fn limit_count(&self) -> usize {
        self.meters().len() + self.uncounted().len()
    }

    /// The key of each meter that it charges.
    pub(super) fn charged_keys(&self) -> impl Iterator<Item = String> {
        let meters = self.meters().iter();
        meters.map(|meter| meter.pattern.key(&self.subject))
    }

    /// The key of each meter, whatever the plan leaves uncharged.
    pub(super) fn keys(&self) -> impl Iterator<Item = String> {
        let own = self.policy.meters();
        let meters = own.iter().chain(self.meters().iter().skip(own.len()));
        meters.map(|meter| meter.pattern.key(&self.subject))
    }

    /// Whether one of its rates is `at once`.
    #[inline]
    pub(super) fn takes_a_place(&self) -> bool {
        self.terms.gives_places
    }

    /// Whether its cost is within every rate, so that waiting can help.
    pub(super) fn can_fit(&self) -> bool {
        let mut rates = self.meters().iter().filter_map(|meter| meter.rate);
        rates.all(|rate| self.cost() <= rate.capacity())
    }

    /// Whether both have one name and one subject.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        self.policy.keys == other.policy.keys && self.subject == other.subject
    }

    fn shares_a_meter_with(&self, other: &Self) -> bool {
        let in_other =
            |own: &PolicyMeter| other.meters().iter().any(|it| it.pattern == own.pattern);
        self.is_twin_of(other) && self.meters().iter().any(in_other)
    }

    fn has_plan(&self) -> bool {
        self.terms.plan.is_some()
    }

    /// Gives this part alone a plan, which may add rates.
    pub(super) fn follow(&mut self, plan: &[Rate]) -> Result<()> {
        let zone = self.terms.zone.clone();
        self.terms = self.policy.under(plan)?;
        zone.map_or(Ok(()), |zone| self.move_to(&zone))
    }

    /// Gives it a zone, unless it has one.
    pub(super) fn move_to(&mut self, zone: &TimeZone) -> Result<()> {
        if self.terms.zone.is_none() {
            self.terms = Cow::Owned(self.terms.in_zone(zone, self.policy.guess_time())?.into());
        }
        Ok(())
    }

    /// What is left of it when the store has failed.
    pub(super) fn after_failure(&self) -> Result<Self> {
        let (settings, now) = (&self.policy.settings, self.policy.guess_time());
        Ok(Self {
            terms: Cow::Owned(self.terms.after_failure(settings, now)?.into()),
            ..self.clone()
        })
    }
}

/// Gives a plan to those of several joined parts that have none. It can only replace, and each of
/// its rates must have exactly one limit to stand in for.
pub(super) fn share_plan(parts: &mut [Part<'_>], plan: &[Rate]) -> Result<()> {
    const ADVICE: &str = "give each call its own plan before joining them";
    check_plan(plan).map_err(|error| invalid(format!("{}, or {ADVICE}", error.message())))?;
    for rate in plan {
        let takers = parts
            .iter()
            .filter(|part| !part.has_plan() && part.policy.terms.counts(rate));
        match takers.count() {
            1 => {}
            0 => {
                return Err(invalid(format!(
                    "{}; {ADVICE}",
                    applies_to_nothing(rate).message()
                )));
            }
            _ => {
                return Err(invalid(format!(
                    "the plan's rate `{rate}` fits several limits; {ADVICE}"
                )));
            }
        }
    }
    for part in parts.iter_mut().filter(|part| !part.has_plan()) {
        let its_own: Vec<_> = plan
            .iter()
            .copied()
            .filter(|rate| part.policy.terms.counts(rate))
            .collect();
        part.follow(&its_own)?;
    }
    Ok(())
}

/// Checks that the parts from `joined` on can be charged together with those before them.
pub(super) fn check_join(parts: &[Part<'_>], joined: usize) -> Result<()> {
    check_size(parts.iter().map(|part| part.limit_count()).sum())?;
    let (earlier, later) = parts.split_at(joined);
    for part in later {
        if !Arc::ptr_eq(&part.policy.store, &earlier[0].policy.store) {
            return Err(invalid(
                "joined calls must share one store; build them from clones of it",
            ));
        }
        if earlier.iter().any(|other| other.shares_a_meter_with(part)) {
            return Err(invalid(format!(
                "the call charges one subject of {:?} twice; give it one cost instead",
                part.policy.settings.name
            )));
        }
    }
    Ok(())
}

/// A part that can outlive its call.
pub(super) struct OwnedPart {
    policy: Arc<Policy>,
    subject: Subject<'static>,
    cost: Option<u64>,
    terms: Arc<Terms>,
}

impl OwnedPart {
    pub(super) fn of(part: &Part<'_>) -> Self {
        Self {
            policy: part.policy.clone(),
            subject: part.subject.clone().into_owned(),
            cost: part.cost,
            terms: Arc::clone(&part.terms),
        }
    }

    pub(super) fn lend(&self) -> Part<'_> {
        Part {
            policy: &self.policy,
            subject: self.subject.clone(),
            cost: self.cost,
            terms: Cow::Borrowed(&self.terms),
        }
    }
}
