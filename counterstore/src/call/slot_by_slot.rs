//! Calls whose subjects lie in different slots of a Redis Cluster, where no list can span them.
//!
//! The parts are charged in turn, and a refusal gives back what came before it. So that a flood of
//! denied calls does not charge and refund all the time, the later parts are rehearsed first.

use std::{iter, slice};

use futures_util::future::try_join_all;

use super::Part;
use super::request::{self, Answer, Id, Mode};
use crate::{Receipt, Result};

pub(super) async fn send(parts: &[Part<'_>], id: Option<Id<'_>>, mode: Mode) -> Result<Answer> {
    let ids = id.map(|id| id_of_each_part(parts, id.text));
    let send_part = |index: usize, mode| {
        let id = id.zip(ids.as_ref()).map(|(id, ids)| Id {
            text: &ids[index],
            ..id
        });
        request::send(slice::from_ref(&parts[index]), id, mode)
    };
    if mode == Mode::Peek {
        return Ok(join(
            try_join_all((0..parts.len()).map(|index| send_part(index, mode))).await?,
        ));
    }

    let mut answers = vec![Answer::default()];
    answers.extend(
        try_join_all((1..parts.len()).map(|index| send_part(index, Mode::Rehearse))).await?,
    );
    if answers.iter().any(Answer::refused) {
        answers[0] = send_part(0, Mode::Rehearse).await?;
        return Ok(join(answers));
    }

    for (index, part) in parts.iter().enumerate() {
        match send_part(index, Mode::Reserve).await {
            Ok(answer) => answers[index] = answer,
            Err(error) if index == 0 => return Err(error),
            // With an id the charges stay: a retry completes the call, and may already have.
            Err(error) if id.is_none() && give_back(part, id, &answers[..index]).await => {
                return Err(error);
            }
            Err(error) => return Err(error.with_outcome_unknown()),
        }
        if answers[index].refused() {
            give_back(part, id, &answers[..index]).await;
            break;
        }
    }
    Ok(join(answers))
}

/// Each part has to remember the id by itself. It still belongs to the first: two users who chose
/// the same one must both be charged to a limit that they share.
fn id_of_each_part(parts: &[Part<'_>], id: &str) -> Vec<String> {
    let (first, mut key) = (&parts[0], String::new());
    first.policy.keys.push_id(&mut key, &first.subject, id);
    let owner = blake3::hash(key.as_bytes());
    // Only parts that would share the id's key are numbered, so a repeat may reorder the others.
    let later = parts.iter().enumerate().skip(1).map(|(index, part)| {
        let twins = parts[..index].iter().filter(|other| other.is_twin_of(part));
        format!("{owner}:{}", twins.count())
    });
    iter::once(id.into()).chain(later).collect()
}

/// Refunds what this call charged, and says whether that worked. A replay was charged by an
/// earlier call, which may have gone ahead.
async fn give_back(part: &Part<'_>, id: Option<Id<'_>>, charged: &[Answer]) -> bool {
    let fresh = charged.iter().filter(|answer| !answer.replayed);
    let entries: Vec<_> = fresh.flat_map(|answer| answer.entries.clone()).collect();
    if entries.is_empty() {
        return true;
    }
    let (receipt, store) = (Receipt::new(entries), &part.policy.store);
    let refund = match id {
        // A racing repeat may have been handed the same tickets.
        Some(_) => receipt.refund(store).await,
        None => receipt.refund_only_copy(store).await,
    };
    if let Err(error) = &refund {
        tracing::warn!(%error, "a call that was not admitted left a charge standing in another slot");
    }
    refund.is_ok()
}

fn join(answers: Vec<Answer>) -> Answer {
    let mut joined = Answer::default();
    for (index, mut answer) in answers.into_iter().enumerate() {
        for limit in &mut answer.limits {
            limit.part = index;
        }
        joined.limits.extend(answer.limits);
        joined.entries.extend(answer.entries);
        // Of racing repeats, the first is the one that charged the last part.
        joined.replayed = answer.replayed;
    }
    joined.replayed &= !joined.refused();
    joined
}
