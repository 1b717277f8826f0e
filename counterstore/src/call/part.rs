//! One policy and one subject in a call, and what its plan and zone make of the policy's meters.

use std::sync::Arc;

use counterstore_core::charges::Subject;

use crate::meter::PolicyMeter;
use crate::policy::{Kind, MAX_METERS, Policy, Terms, check_distinct};
use crate::{Error, OnFailure, Rate, Result, TimeZone, invalid};

#[derive(Clone, Debug)]
pub(crate) struct Part<'a> {
    pub(super) policy: &'a Arc<Policy>,
    pub(super) subject: Subject<'a>,
    pub(super) cost: Option<u64>,
    /// `None` while the policy's own serve.
    terms: Option<Arc<Terms>>,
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
            terms: None,
        }
    }

    #[inline]
    pub(super) fn cost(&self) -> u64 {
        self.cost.unwrap_or(1)
    }

    #[inline]
    fn terms(&self) -> &Terms {
        self.terms.as_deref().unwrap_or(&self.policy.terms)
    }

    /// The meters that this call charges, at its rates.
    #[inline]
    pub(super) fn meters(&self) -> &[PolicyMeter] {
        &self.terms().meters
    }

    /// The rates that show in the decision instead, if it charges none.
    #[inline]
    pub(super) fn uncounted(&self) -> &[Option<Rate>] {
        &self.terms().uncounted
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
        self.terms().gives_places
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

    fn has_meter_for(&self, rate: &Rate) -> bool {
        self.policy.meters().iter().any(|meter| meter.counts(rate))
    }

    fn has_plan(&self) -> bool {
        self.terms().has_plan
    }

    /// Gives this part alone a plan, which may add rates.
    pub(super) fn follow(&mut self, plan: &[Rate]) -> Result<()> {
        let (policy, zone) = (&**self.policy, self.terms().zone.clone());
        if plan == [Rate::UNLIMITED] {
            self.terms = Some(Terms::uncounted([Some(Rate::UNLIMITED)].into(), zone).into());
            return Ok(());
        }
        check_plan(plan)?;
        let mut meters = Vec::with_capacity(policy.meters().len() + plan.len());
        for meter in policy.meters() {
            let planned = plan.iter().find(|rate| meter.counts(rate));
            meters.push(meter.at(planned.copied().or(meter.rate), policy.settings.lease_ms())?);
        }
        for rate in plan.iter().filter(|rate| !self.has_meter_for(rate)) {
            if policy.settings.kind == Kind::Quota {
                return Err(applies_to_nothing(rate));
            }
            meters.push(policy.settings.meter(&policy.keys, *rate)?);
        }
        check_size(meters.len())?;
        self.set_meters(meters, true, zone)
    }

    /// Gives it a zone, unless it has one.
    pub(super) fn move_to(&mut self, zone: &TimeZone) -> Result<()> {
        let (terms, zone) = (self.terms(), Some(zone.clone()));
        if terms.zone.is_some() {
            return Ok(());
        }
        if terms.meters.is_empty() {
            self.terms = Some(Terms::uncounted(terms.uncounted.clone(), zone).into());
            return Ok(());
        }
        self.set_meters(terms.meters.clone(), terms.has_plan, zone)
    }

    /// What is left of it when the store has failed: its share if it counts locally, or nothing.
    pub(super) fn after_failure(&self) -> Result<Self> {
        let (settings, mut part) = (&self.policy.settings, self.clone());
        let meters = self.meters().iter();
        if self.meters().is_empty() {
        } else if settings.on_failure == OnFailure::Local {
            let share = |meter: &PolicyMeter| {
                let share = meter.rate.map(|rate| rate.share(settings.instances));
                meter.at(share, settings.lease_ms())
            };
            part.set_meters(meters.map(share).collect::<Result<_>>()?, true, None)?;
        } else {
            part.terms = Some(Terms::uncounted(meters.map(|it| it.rate).collect(), None).into());
        }
        Ok(part)
    }

    fn set_meters(
        &mut self,
        mut meters: Vec<PolicyMeter>,
        has_plan: bool,
        zone: Option<TimeZone>,
    ) -> Result<()> {
        for meter in meters.iter_mut().filter(|meter| meter.calendar.is_some()) {
            meter.follow_calendar(zone.as_ref(), self.policy.guess_time())?;
        }
        self.terms = Some(Arc::new(Terms {
            has_plan,
            zone,
            ..Terms::new(meters)
        }));
        Ok(())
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
            .filter(|part| !part.has_plan() && part.has_meter_for(rate));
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
            .filter(|rate| part.has_meter_for(rate))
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

fn check_plan(plan: &[Rate]) -> Result<()> {
    check_size(plan.len())?;
    check_distinct(plan)
}

fn check_size(rates: usize) -> Result<()> {
    match rates {
        ..=MAX_METERS => Ok(()),
        _ => Err(invalid(format!(
            "a call may have at most {MAX_METERS} rates"
        ))),
    }
}

fn applies_to_nothing(rate: &Rate) -> Error {
    invalid(format!(
        "the plan's rate `{rate}` has no rate of the same kind and period to stand in for"
    ))
}

/// A part that can outlive its call.
pub(super) struct OwnedPart {
    policy: Arc<Policy>,
    subject: Subject<'static>,
    cost: Option<u64>,
    terms: Option<Arc<Terms>>,
}

impl OwnedPart {
    pub(super) fn of(part: &Part<'_>) -> Self {
        Self {
            policy: part.policy.clone(),
            subject: part.subject.clone().into_owned(),
            cost: part.cost,
            terms: part.terms.clone(),
        }
    }

    pub(super) fn lend(&self) -> Part<'_> {
        Part {
            policy: &self.policy,
            subject: self.subject.clone(),
            cost: self.cost,
            terms: self.terms.clone(),
        }
    }
}
