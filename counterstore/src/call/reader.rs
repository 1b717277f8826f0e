//! From the store's reply to a decision's limits, or to what stands in their way.

use std::iter;

use counterstore_core::driver::unexpected_reply;
use counterstore_core::{Charged, Reply};
use futures_util::future::BoxFuture;

use super::mode::Mode;
use super::part::{Part, WithMeters};
use crate::decision::{Details, Limit};
use crate::telemetry::StoreTimer;
use crate::{Error, Result, UnixMillis};

/// Why an attempt did not bring the answer.
pub(super) enum Delay<'a> {
    Waiting(BoxFuture<'a, Result<Reply>>, Option<StoreTimer<'a>>),
    /// A calendar window did not hold the store's time.
    WrongWindow,
    /// The quota of this part has no allowance.
    Unloaded(usize),
    Failed(Error),
}

impl From<Error> for Delay<'_> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Attempt<'a> = Result<(), Delay<'a>>;

/// Makes a limit of each outcome, and of each rate that was not counted.
#[inline(always)]
pub(super) fn read<'a>(
    parts: impl WithMeters<'a>,
    mode: Mode,
    details: &mut Details,
) -> Attempt<'a> {
    let Details { reply, limits, .. } = details;
    if limits.len() != reply.outcomes().len() {
        limits.resize(reply.outcomes().len(), Limit::BLANK);
    }
    let mut answers = iter::zip(reply.outcomes(), &mut *limits);
    let (mut is_refused, mut unloaded) = (false, None);
    for &is_for_cost in mode.rounds() {
        for (position, (part, meters)) in parts.clone().enumerate() {
            for meter in meters {
                let (outcome, limit) = answers.next().ok_or_else(unexpected_reply)?;
                limit.label(
                    &part.policy.settings.name,
                    position,
                    &meter.rate,
                    reply.now(),
                );
                match outcome {
                    Charged::Admitted { usage, .. } => limit.admit(usage),
                    Charged::Denied { usage, retry_at } => {
                        limit.refuse(usage, *retry_at);
                        is_refused |= is_for_cost;
                    }
                    Charged::Unloaded => {
                        limit.leave_unknown();
                        unloaded = Some(position);
                    }
                    Charged::OutsideWindow => return Err(Delay::WrongWindow),
                    _ => return Err(unexpected_reply().into()),
                }
            }
        }
    }
    // A call that is refused anyway must not reach the application's database.
    let must_load = mode == Mode::Peek || mode.writes() && !is_refused;
    match unloaded {
        _ if answers.len() > 0 => return Err(unexpected_reply().into()),
        Some(position) if must_load => return Err(Delay::Unloaded(position)),
        _ => details.is_refused = is_refused,
    }

    if mode == Mode::Peek {
        let (standing, tried) = limits.split_at_mut(reply.outcomes().len() / 2);
        iter::zip(standing, &*tried).for_each(|(limit, tried)| limit.take_verdict(tried));
        limits.truncate(reply.outcomes().len() / 2);
    }
    for (position, (part, meters)) in parts.enumerate() {
        if meters.is_empty() {
            add_uncounted(limits, position, part, reply.now());
        }
    }
    Ok(())
}

fn add_uncounted(limits: &mut Vec<Limit>, position: usize, part: &Part<'_>, now: UnixMillis) {
    for rate in part.uncounted() {
        let mut limit = Limit::BLANK;
        limit.label(&part.policy.settings.name, position, rate, now);
        limit.leave_unknown();
        limits.insert(limits.partition_point(|it| it.part() <= position), limit);
    }
}
