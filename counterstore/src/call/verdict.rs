//! From the store's answer, or its failure, to a decision.

use super::Part;
use super::request::{Answer, Mode};
use crate::decision::{Limit, Limits, Standing};
use crate::{
    Clock, Decision, Error, ErrorKind, OnFailure, Receipt, Result, SystemClock, telemetry,
};

#[inline]
pub(super) fn decide(
    parts: &[Part<'_>],
    answer: Result<Answer>,
    mode: Mode,
) -> Result<(Decision, Option<Receipt>)> {
    let answer = match answer {
        Ok(answer) => answer,
        Err(error) if mode == Mode::Peek => return Err(error),
        Err(error) => return Ok((after_failure(parts, error)?, None)),
    };
    let decision = of_limits(parts, answer.limits, answer.replayed, mode);
    let is_reserved = mode == Mode::Reserve && decision.allowed();
    Ok((decision, is_reserved.then(|| Receipt::new(answer.entries))))
}

#[inline(always)]
pub(super) fn of_limits(
    parts: &[Part<'_>],
    mut limits: Limits,
    replayed: bool,
    mode: Mode,
) -> Decision {
    let refused = limits.iter().any(Limit::refused);
    if mode != Mode::Peek {
        for part in parts {
            part.policy.telemetry.decided(&part.policy.name, !refused);
        }
        // The store reports the limits that had room as if they had been charged.
        for limit in limits
            .iter_mut()
            .filter(|limit| refused && !limit.refused())
        {
            limit.remaining += parts[limit.part].cost();
        }
    }
    let tightest = (0..limits.len())
        .rev()
        .max_by_key(|&index| limits[index].tightness())
        .unwrap_or(0);
    let refused_by = refused.then(|| parts[limits[tightest].part].policy.name.clone());
    let standing = Standing::Full {
        limits,
        tightest,
        replayed,
        store_failure: None,
    };
    Decision {
        standing,
        refused_by,
    }
}

/// Allows the call only if the store itself failed, and every policy in the call chose that.
#[cold]
pub(super) fn after_failure(parts: &[Part<'_>], error: Error) -> Result<Decision> {
    if !matches!(
        error.kind(),
        ErrorKind::Unavailable | ErrorKind::Full | ErrorKind::Corrupt
    ) {
        return Err(error);
    }
    let allowed = parts
        .iter()
        .all(|part| part.policy.on_failure == OnFailure::Allow);
    let (now, mut limits) = (SystemClock.now(), Limits::new());
    for (index, part) in parts.iter().enumerate() {
        telemetry::store_failed(&part.policy.name, &error, allowed);
        limits.extend(
            part.meters()
                .map(|(_, rate)| Limit::unknown(index, rate.copied(), now)),
        );
    }
    if !allowed {
        return Err(error);
    }
    let standing = Standing::Full {
        limits,
        tightest: 0,
        replayed: false,
        store_failure: Some(error),
    };
    Ok(Decision {
        standing,
        refused_by: None,
    })
}
