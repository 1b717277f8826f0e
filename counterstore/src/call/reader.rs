//! From the store's reply to a decision's limits, or to what stands in their way.

use std::iter::{self, Zip};
use std::slice;

use counterstore_core::driver::unexpected_reply;
use counterstore_core::{Charged, Reply};
use futures_util::future::BoxFuture;

use super::mode::Mode;
use super::part::Part;
use crate::decision::{Details, Limit};
use crate::meter::PolicyMeter;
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

/// Makes a limit of each outcome in turn.
pub(super) struct Reader<'d> {
    answers: Zip<slice::Iter<'d, Charged>, slice::IterMut<'d, Limit>>,
    now: UnixMillis,
    is_refused: &'d mut bool,
    unloaded: Option<usize>,
}

impl<'d> Reader<'d> {
    #[inline]
    pub(super) fn new(details: &'d mut Details) -> Self {
        let Details {
            reply,
            limits,
            is_refused,
            ..
        } = details;
        if limits.len() != reply.outcomes.len() {
            limits.resize(reply.outcomes.len(), Limit::BLANK);
        }
        *is_refused = false;
        Self {
            answers: iter::zip(&reply.outcomes, limits),
            now: reply.now,
            is_refused,
            unloaded: None,
        }
    }

    /// Reads the next outcome, which is for this meter of the part at `position`.
    #[inline(always)]
    pub(super) fn read<'a>(
        &mut self,
        position: usize,
        part: &Part<'_>,
        meter: &PolicyMeter,
    ) -> Attempt<'a> {
        let (outcome, limit) = self.answers.next().ok_or_else(unexpected_reply)?;
        limit.label(&part.policy.settings.name, position, &meter.rate, self.now);
        match outcome {
            Charged::Admitted { usage, .. } => limit.admit(usage),
            Charged::Denied { usage, retry_at } => {
                limit.refuse(usage, *retry_at);
                *self.is_refused = true;
            }
            Charged::Unloaded => {
                limit.leave_unknown();
                self.unloaded = Some(position);
            }
            Charged::OutsideWindow => return Err(Delay::WrongWindow),
            _ => return Err(unexpected_reply().into()),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn end<'a>(self, mode: Mode) -> Attempt<'a> {
        // A call that is refused anyway must not reach the application's database.
        let must_load = mode == Mode::Peek || mode.writes() && !*self.is_refused;
        match self.unloaded {
            _ if self.answers.len() > 0 => Err(unexpected_reply().into()),
            Some(position) if must_load => Err(Delay::Unloaded(position)),
            _ => Ok(()),
        }
    }
}

/// Reads every outcome, joins the two rounds of a peek, and adds the limits that were not asked.
pub(super) fn read_all<'a>(parts: &[Part<'_>], mode: Mode, details: &mut Details) -> Attempt<'a> {
    let mut reader = Reader::new(details);
    for _ in mode.rounds() {
        for (position, part) in parts.iter().enumerate() {
            for meter in part.meters() {
                reader.read(position, part, meter)?;
            }
        }
    }
    reader.end(mode)?;
    let Details { reply, limits, .. } = details;
    if mode == Mode::Peek {
        let (standing, tried) = limits.split_at_mut(reply.outcomes.len() / 2);
        iter::zip(standing, &*tried).for_each(|(limit, tried)| limit.take_verdict(tried));
        limits.truncate(reply.outcomes.len() / 2);
        details.is_refused = limits.iter().any(Limit::refused);
    }
    for (position, part) in parts.iter().enumerate() {
        for rate in part.uncounted() {
            let mut limit = Limit::BLANK;
            limit.label(&part.policy.settings.name, position, rate, reply.now);
            limit.leave_unknown();
            limits.insert(limits.partition_point(|it| it.part() <= position), limit);
        }
    }
    Ok(())
}
