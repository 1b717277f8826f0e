//! `take`, `peek` and `reset`.

use std::time::Duration;

use counterstore::{Decision, Limit, Limiter, Rate, Store, TimeZone, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::Done;
use super::rules::Context;
use crate::args::{Charge, Meters};
use crate::failure::Failure;
use crate::report::Report;
use crate::text::{local_time, table, wait};

const DEFAULT_NAME: &str = "default";

pub(super) async fn take(
    url: Option<String>,
    Charge { meters, cost }: Charge,
    id: Option<String>,
) -> Done {
    let target = Target::new(url, meters).await?;
    let take = async |store| {
        let limiter = target.limiter(store)?;
        let mut call = limiter.call(&target.subject).cost(cost);
        if let Some(id) = &id {
            call = call.id(id);
        }
        Ok(call.take().await?)
    };
    let decision = target.context.location.write(take).await?;
    Ok(report(&decision, &target.context.zone()))
}

pub(super) async fn peek(url: Option<String>, Charge { meters, cost }: Charge) -> Done {
    let target = Target::new(url, meters).await?;
    let peek = async |store| {
        let limiter = target.limiter(store)?;
        Ok(limiter.call(&target.subject).cost(cost).peek().await?)
    };
    let decision = target.context.location.visit(peek).await?;
    Ok(report(&decision, &target.context.zone()))
}

pub(super) async fn reset(url: Option<String>, meters: Meters) -> Done {
    let target = Target::new(url, meters).await?;
    let reset = async |store| Ok(target.limiter(store)?.reset(&target.subject).await?);
    Ok(report_reset(target.context.location.visit(reset).await?))
}

pub(super) fn report_reset(reset: bool) -> Report {
    let text = match reset {
        true => "reset",
        false => "nothing to reset: there is no usage under this subject, name, period and zone",
    };
    Report::new(json!({ "reset": reset }))
        .text(text)
        .refused_unless(reset)
}

/// One subject's meters, named by options or by a rule.
struct Target {
    context: Context,
    name: String,
    rates: Vec<Rate>,
    subject: String,
}

impl Target {
    async fn new(url: Option<String>, meters: Meters) -> Result<Self, Failure> {
        let context = Context::new(url, meters.service)?;
        let (name, rates, subject) = match (&context.rules, &meters.subject[..]) {
            (Some(rules), parts) => {
                super::rules::address(rules, meters.name.as_deref(), parts).await?
            }
            (None, [subject]) => {
                let name = meters.name.unwrap_or_else(|| DEFAULT_NAME.into());
                (name, meters.limit, subject.clone())
            }
            (None, words) => {
                return Err(Failure::input(format!(
                    "expected one subject, and got {words:?}; quote text that has spaces, as in \
                     --limit '10/s burst 20', and give each rate its own --limit"
                )));
            }
        };
        Ok(Self {
            context,
            name,
            rates,
            subject,
        })
    }

    fn limiter(&self, store: Store) -> counterstore::Result<Limiter> {
        let builder = Limiter::builder(&self.name).time_zone(match &self.context {
            // That service's hours are UTC's, even if this system's start on the half hour.
            Context {
                rules: Some(_),
                chosen_zone: None,
                ..
            } => TimeZone::UTC,
            context => context.zone(),
        });
        let rates = self.rates.iter();
        rates
            .fold(builder, |builder, rate| builder.rate(*rate))
            .build(store)
    }
}

#[derive(Serialize)]
struct Verdict {
    /// Those of the tightest limit.
    #[serde(flatten)]
    figures: Figures,
    replay: bool,
    limits: Vec<Figures>,
}

#[derive(Serialize)]
struct Figures {
    allowed: bool,
    rate: Option<Rate>,
    limit: u64,
    remaining: u64,
    reset_at: Timestamp,
    /// Zero if the cost fits, and null if it never will.
    retry_after_ms: Option<u128>,
}

impl From<&Limit> for Figures {
    fn from(limit: &Limit) -> Self {
        let no_wait = (!limit.refused()).then_some(Duration::ZERO);
        Self {
            allowed: !limit.refused(),
            rate: limit.rate(),
            limit: limit.limit(),
            remaining: limit.remaining(),
            reset_at: limit.reset_at(),
            retry_after_ms: limit.retry_after().or(no_wait).map(|wait| wait.as_millis()),
        }
    }
}

pub(super) fn report(decision: &Decision, zone: &TimeZone) -> Report {
    let report = Report::new(Verdict {
        figures: decision.tightest().into(),
        replay: decision.is_replay(),
        limits: decision.limits().iter().map(Figures::from).collect(),
    });
    let report = report
        .text(sentence(decision, zone))
        .refused_unless(decision.allowed());
    if decision.limits().len() == 1 {
        return report;
    }
    let row = |limit: &Limit| {
        [
            limit
                .rate()
                .map(|rate| rate.to_string())
                .unwrap_or_default(),
            limit.remaining().to_string(),
            local_time(limit.reset_at(), zone),
            if limit.refused() { "no" } else { "yes" }.into(),
        ]
    };
    report.text(table(
        ["RATE", "LEFT", "RESETS", "FITS"],
        decision.limits().iter().map(row),
    ))
}

fn sentence(decision: &Decision, zone: &TimeZone) -> String {
    let (remaining, limit) = (decision.remaining(), decision.limit());
    let resets = local_time(decision.reset_at(), zone);
    let standing = format!("{remaining} of {limit} left, resets at {resets}");
    match decision.retry_after() {
        Some(retry) => format!("denied: {standing}; retry in {}", wait(retry)),
        None if decision.can_never_fit() => {
            format!("denied: the cost is above the limit of {limit}, so waiting will not help")
        }
        None if decision.is_replay() => format!("allowed earlier under this id: {standing}"),
        None => format!("allowed: {standing}"),
    }
}
