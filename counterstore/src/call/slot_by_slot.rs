//! Calls whose subjects lie in different slots of a Redis Cluster, where no list can span them.
//!
//! The parts are charged in turn, and a refusal gives back what came before it. So that a flood of
//! denied calls does not charge and refund all the time, the later parts are rehearsed first.

use std::slice;

use futures_util::future::try_join_all;

use super::Part;
use super::request::{self, Answer, Mode};
use crate::{Receipt, Result};

pub(super) async fn send(parts: &[Part<'_>], id: Option<&str>, mode: Mode) -> Result<Answer> {
    let send_part = |part, mode| request::send(slice::from_ref(part), id, mode);
    if mode == Mode::Peek {
        let answers = try_join_all(parts.iter().map(|part| send_part(part, mode))).await?;
        return Ok(join(answers));
    }

    let mut answers = vec![Answer::default()];
    answers.extend(
        try_join_all(
            parts[1..]
                .iter()
                .map(|part| send_part(part, Mode::Rehearse)),
        )
        .await?,
    );
    if answers.iter().any(Answer::refused) {
        answers[0] = send_part(&parts[0], Mode::Rehearse).await?;
        return Ok(join(answers));
    }

    for (index, part) in parts.iter().enumerate() {
        match send_part(part, Mode::Reserve).await {
            Ok(answer) => answers[index] = answer,
            Err(error) => {
                let undone = give_back(part, &answers[..index]).await;
                return Err(if undone {
                    error
                } else {
                    error.with_outcome_unknown()
                });
            }
        }
        if answers[index].refused() {
            give_back(part, &answers[..index]).await;
            break;
        }
    }
    Ok(join(answers))
}

/// Refunds what this call charged, and says whether that worked. A replay was charged by an
/// earlier call, which may have gone ahead.
async fn give_back(part: &Part<'_>, charged: &[Answer]) -> bool {
    let fresh = charged.iter().filter(|answer| !answer.replayed);
    let entries: Vec<_> = fresh.flat_map(|answer| answer.entries.clone()).collect();
    if entries.is_empty() {
        return true;
    }
    let refund = Receipt::new(entries).refund(&part.policy.store).await;
    if let Err(error) = &refund {
        tracing::warn!(%error, "a call that was not admitted left a charge standing in another slot");
    }
    refund.is_ok()
}

fn join(answers: Vec<Answer>) -> Answer {
    let mut joined = Answer {
        replayed: true,
        ..Answer::default()
    };
    for (index, mut answer) in answers.into_iter().enumerate() {
        for limit in &mut answer.limits {
            limit.part = index;
        }
        joined.limits.extend(answer.limits);
        joined.entries.extend(answer.entries);
        joined.replayed &= answer.replayed;
    }
    joined
}
