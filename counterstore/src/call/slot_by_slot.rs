//! Calls whose subjects lie in different slots of a Redis Cluster, where no list can span them.
//!
//! The parts are charged in turn, and a refusal gives back what came before it. So that a flood of
//! denied calls does not charge and refund all the time, the later parts are rehearsed first.
//!
//! With an id, a part may be the replay of a charge that a racing repeat is about to give back. So
//! a call that is admitted claims each part that it only replayed, which stops any giving back, and
//! then checks that the charge still stands.

use std::{iter, slice};

use counterstore_core::{Expiry, List, Op, Refund};
use futures_util::future::{join_all, try_join_all};

use super::exchange::{Exchange, Id};
use super::mode::Mode;
use crate::decision::Details;
use crate::entry::Entry;
use crate::meter::MAX_TRIES;
use crate::{Decision, Error, ErrorKind, Result, key};

/// How one part has fared so far.
#[derive(Default)]
struct Reading {
    decision: Option<Decision>,
    entries: Vec<Entry>,
}

impl Reading {
    fn refused(&self) -> bool {
        self.decision.as_ref().is_some_and(|it| !it.allowed())
    }

    fn replayed(&self) -> bool {
        self.decision.as_ref().is_some_and(Decision::is_replay)
    }
}

pub(super) async fn run(whole: Exchange<'_>) -> Result<Decision> {
    let turns = Turns::new(whole);
    let mut readings: Vec<_> = whole.parts.iter().map(|_| Reading::default()).collect();
    let mut is_replay = false;
    if whole.mode == Mode::Peek {
        turns.at_once(0, &mut readings, Mode::Peek).await?;
    } else {
        if whole.mode != Mode::Force {
            turns.at_once(1, &mut readings[1..], Mode::Rehearse).await?;
        }
        match readings.iter().any(Reading::refused) {
            true => turns.send(0, Mode::Rehearse, &mut readings[0]).await?,
            false => is_replay = turns.charge(&mut readings).await?,
        }
    }

    let (mut joined, mut entries, mut now) = (Decision::blank(), Vec::new(), 0);
    *joined.0 = Details::default();
    for (part, reading) in readings.into_iter().enumerate() {
        for mut entry in reading.entries {
            (entry.part, entry.limit) = (part, joined.0.limits.len() + entry.limit);
            entries.push(entry);
        }
        if let Some(decision) = reading.decision {
            let limits = decision.limits().iter().map(|limit| limit.of_part(part));
            joined.0.limits.extend(limits);
            joined.0.is_refused |= !decision.allowed();
            now = decision.0.reply.now();
        }
    }
    joined.0.answer_without_outcomes(now, is_replay)?;
    joined.0.rare_mut().entries = Some(entries);
    Ok(joined)
}

struct Turns<'a> {
    whole: Exchange<'a>,
    /// The id of each part, if the call has one.
    ids: Vec<String>,
}

impl<'a> Turns<'a> {
    /// Each part has to remember the id by itself. It still belongs to the first: two users who
    /// chose the same one must both be charged to a limit that they share.
    fn new(whole: Exchange<'a>) -> Self {
        let parts = whole.parts;
        let ids = whole.id.map(|id| {
            let owner = blake3::hash(id.key(parts).as_bytes());
            // Only parts that would share the id's key are numbered, so a repeat may reorder the others.
            let later = parts.iter().enumerate().skip(1).map(|(index, part)| {
                let twins = parts[..index].iter().filter(|other| other.is_twin_of(part));
                format!("{owner}:{}", twins.count())
            });
            iter::once(id.text.into()).chain(later).collect()
        });
        let ids = ids.unwrap_or_default();
        Self { whole, ids }
    }

    async fn send(&self, index: usize, mode: Mode, reading: &mut Reading) -> Result<()> {
        let id = self.whole.id.zip(self.ids.get(index));
        let exchange = Exchange {
            parts: slice::from_ref(&self.whole.parts[index]),
            id: id.map(|(id, text)| Id { text, ..id }),
            mode,
            ..self.whole
        };
        let decision = exchange.run().await?;
        reading.entries = match mode.writes() && decision.allowed() {
            true => exchange.entries(&decision),
            false => Vec::new(),
        };
        reading.decision = Some(decision);
        Ok(())
    }

    async fn at_once(&self, first: usize, readings: &mut [Reading], mode: Mode) -> Result<()> {
        let mut sends = Vec::new();
        for (index, reading) in (first..).zip(readings) {
            sends.push(self.send(index, mode, reading));
        }
        try_join_all(sends).await.map(drop)
    }

    /// Charges every part or none, and says whether that was a replay.
    async fn charge(&self, readings: &mut [Reading]) -> Result<bool> {
        let mode = self.whole.mode;
        for index in 0..readings.len() {
            match self.send(index, mode, &mut readings[index]).await {
                Ok(()) if readings[index].refused() => {
                    self.give_back(&readings[..index]).await;
                    return Ok(false);
                }
                Ok(()) => {}
                Err(error) if index == 0 => return Err(error),
                // With an id the charges stay: a retry completes the call, and may already have.
                Err(error)
                    if self.ids.is_empty()
                        && mode != Mode::Force
                        && self.give_back(&readings[..index]).await =>
                {
                    return Err(error);
                }
                Err(error) => return Err(error.with_outcome_unknown()),
            }
        }
        // Of racing repeats, the first is the one that charged the last part.
        let is_replay = (readings.iter().flat_map(|reading| &reading.decision))
            .rfind(|decision| decision.limits()[0].is_known())
            .is_some_and(Decision::is_replay);
        for index in 0..readings.len() {
            let secured = self.secure(index, &mut readings[index]).await;
            secured.map_err(Error::with_outcome_unknown)?;
            if readings[index].refused() {
                self.give_back(readings).await;
                return Ok(false);
            }
        }
        Ok(is_replay)
    }

    /// Ends with the part refused, charged by this call, or replayed under a claim.
    async fn secure(&self, index: usize, reading: &mut Reading) -> Result<()> {
        let mut claimed = None;
        for _ in 0..MAX_TRIES {
            let wanted =
                claim_of(reading).filter(|key| reading.replayed() && claimed.as_ref() != Some(key));
            let (Some(key), Some(id)) = (wanted, self.whole.id) else {
                return Ok(());
            };
            self.whole.store.set_nx_ex(&key, b"", id.ttl.into()).await?;
            claimed = Some(key);
            self.send(index, self.whole.mode, reading).await?;
        }
        let cause = "racing repeats of it kept giving back what they had charged";
        Err(Error::new(
            ErrorKind::Unavailable,
            format!("the call was tried {MAX_TRIES} times, and {cause}"),
        ))
    }

    /// Refunds what this call charged and no other has claimed, and says whether that worked.
    async fn give_back(&self, readings: &[Reading]) -> bool {
        let mut refunds = Vec::new();
        for reading in readings {
            if !reading.replayed() && !reading.refused() {
                refunds.push(self.give_back_part(reading));
            }
        }
        let failure = join_all(refunds).await.into_iter().find_map(Result::err);
        if let Some(error) = &failure {
            tracing::warn!(%error, "a call that was not admitted left a charge standing in another slot");
        }
        failure.is_none()
    }

    async fn give_back_part(&self, reading: &Reading) -> Result<()> {
        let Some(key) = &claim_of(reading) else {
            return Ok(());
        };
        // A claim refuses the whole list. Without one, these two leave nothing behind.
        let (value, expiry) = (&[], Expiry::Never);
        let mut ops = vec![Op::SetNx { key, value, expiry }, Op::Delete { key }];
        for entry in &reading.entries {
            let frees = entry.id_key.as_deref();
            ops.push(Op::Refund(Refund {
                frees,
                ..entry.refund(0, 0)?
            }));
        }
        self.whole.store.apply(List::new(&ops)?).await.map(drop)
    }
}

fn claim_of(reading: &Reading) -> Option<String> {
    let first = reading.entries.first()?;
    Some(key::claim(&first.key, first.ticket.serial))
}
