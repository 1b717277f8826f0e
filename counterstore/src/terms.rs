//! What a subject is held to: a policy's meters, or what a plan, a zone or an outage makes of them.

use crate::key::KeySpace;
use crate::meter::PolicyMeter;
use crate::settings::{Kind, Settings, check_distinct, check_size};
use crate::{Error, OnFailure, Rate, Result, TimeZone, UnixMillis, invalid};

#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    pub(crate) meters: Vec<PolicyMeter>,
    /// The rates that a decision shows if there are no meters.
    pub(crate) uncounted: Vec<Option<Rate>>,
    /// Whether a rate is `at once`.
    pub(crate) gives_places: bool,
    pub(crate) plan: Option<Box<[Rate]>>,
    pub(crate) zone: Option<TimeZone>,
}

impl Terms {
    pub(crate) fn new(meters: Vec<PolicyMeter>) -> Self {
        Self {
            gives_places: meters.iter().any(PolicyMeter::gives_a_place),
            meters,
            ..Self::default()
        }
    }

    /// Whether a meter has the kind and period of `rate`.
    pub(crate) fn counts(&self, rate: &Rate) -> bool {
        self.meters.iter().any(|meter| meter.counts(rate))
    }

    /// A policy's own terms, with the rates that `plan` replaces and adds.
    pub(crate) fn under(
        &self,
        plan: &[Rate],
        settings: &Settings,
        keys: &KeySpace,
        now: UnixMillis,
    ) -> Result<Self> {
        let mut terms = Self::default();
        if plan == [Rate::UNLIMITED] {
            terms.uncounted.push(Some(Rate::UNLIMITED));
        } else {
            check_plan(plan)?;
            let mut meters = Vec::with_capacity(self.meters.len() + plan.len());
            for meter in &self.meters {
                let planned = plan.iter().find(|rate| meter.counts(rate));
                meters.push(meter.at(planned.copied().or(meter.rate), settings.lease_ms(), now)?);
            }
            for rate in plan.iter().filter(|rate| !self.counts(rate)) {
                if settings.kind == Kind::Quota {
                    return Err(applies_to_nothing(rate));
                }
                let meter = settings.meter(keys, *rate)?;
                meter.window(Some(now));
                meters.push(meter);
            }
            check_size(meters.len())?;
            terms = Self::new(meters);
        }
        terms.plan = Some(plan.into());
        Ok(terms)
    }

    pub(crate) fn in_zone(&self, zone: &TimeZone, now: UnixMillis) -> Result<Self> {
        let mut terms = self.clone();
        for meter in &mut terms.meters {
            meter.move_to(zone, now)?;
        }
        terms.zone = Some(zone.clone());
        Ok(terms)
    }

    /// What is left when the store has failed: a share to count locally, or nothing to count.
    pub(crate) fn after_failure(&self, settings: &Settings, now: UnixMillis) -> Result<Self> {
        let mut terms = self.clone();
        for meter in &mut terms.meters {
            let share = meter.rate.map(|rate| rate.share(settings.instances));
            match settings.on_failure {
                OnFailure::Local => *meter = meter.at(share, settings.lease_ms(), now)?,
                OnFailure::Allow | OnFailure::Error => terms.uncounted.push(meter.rate),
            }
        }
        if !terms.uncounted.is_empty() {
            terms.meters.clear();
        }
        Ok(terms)
    }
}

pub(crate) fn check_plan(plan: &[Rate]) -> Result<()> {
    check_size(plan.len())?;
    check_distinct(plan)
}

pub(crate) fn applies_to_nothing(rate: &Rate) -> Error {
    invalid(format!(
        "the plan's rate `{rate}` has no rate of the same kind and period to stand in for"
    ))
}
