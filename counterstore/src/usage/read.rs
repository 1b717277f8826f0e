//! Reading meters, by rehearsing charges on them.

use counterstore_core::charges::Subject;
use counterstore_core::driver::unexpected_reply;
use counterstore_core::{Charge, Charged, List, Op, Outcome};

use super::subject::{LimitUsage, SubjectUsage};
use crate::bounds::NEVER;
use crate::bulk::apply_each;
use crate::calendar::timestamp;
use crate::meter::{MAX_TRIES, PolicyMeter, describe};
use crate::policy::Policy;
use crate::{Error, ErrorKind, Result, nonce};

struct Reading<'a> {
    key: String,
    meter: &'a PolicyMeter,
}

/// How each of `subjects` stands, leaving out those that have nothing to show.
pub(super) async fn subjects(
    policy: &Policy,
    subjects: &[Subject<'_>],
) -> Result<Vec<SubjectUsage>> {
    let mut readings = Vec::new();
    for subject in subjects {
        readings.extend(policy.meters().iter().map(|meter| Reading {
            key: meter.pattern.key(subject),
            meter,
        }));
    }
    let readings: Vec<_> = readings.iter().collect();
    let found = rehearse(policy, &readings, 0).await?.into_iter();
    let mut limits: Vec<_> = readings.iter().zip(found).map(figures).collect();

    // Only a refusal tells when there is room again.
    let (full, their_readings): (Vec<_>, Vec<_>) = (limits.iter_mut().zip(readings))
        .filter_map(|(limit, reading)| Some((limit.as_mut()?, reading)))
        .filter(|(limit, _)| limit.is_blocked())
        .unzip();
    let refusals = rehearse(policy, &their_readings, 1).await?;
    for (limit, refusal) in full.into_iter().zip(refusals) {
        if let Charged::Denied { retry_at, .. } = refusal {
            limit.retry_at = retry_at.map(timestamp);
        }
    }

    let by_subject = subjects.iter().zip(limits.chunks(policy.meters().len()));
    let subjects = by_subject.filter_map(|(subject, limits)| {
        let limits: Vec<_> = limits.iter().flatten().copied().collect();
        // A balance is of interest even before anything is spent.
        let shows = |limit: &LimitUsage| limit.used > 0 || limit.rate.is_none();
        let has_usage = limits.iter().any(shows);
        has_usage.then(|| SubjectUsage::new(subject, limits))
    });
    Ok(subjects.collect())
}

/// `None` for a quota that is not loaded.
fn figures((reading, charged): (&&Reading<'_>, Charged)) -> Option<LimitUsage> {
    let (Charged::Admitted { usage, .. } | Charged::Denied { usage, .. }) = charged else {
        return None;
    };
    Some(LimitUsage {
        rate: reading.meter.rate,
        used: usage.used,
        limit: usage.limit,
        reset_at: (usage.reset_at != NEVER).then(|| timestamp(usage.reset_at)),
        retry_at: None,
    })
}

/// What a charge of `cost` would get from each meter. The batch is read again if a calendar window
/// ends in the middle of it.
async fn rehearse(policy: &Policy, readings: &[&Reading<'_>], cost: u64) -> Result<Vec<Charged>> {
    for _ in 0..MAX_TRIES {
        let now = Some(policy.guess_time());
        let charges = readings.iter().map(|Reading { key, meter }| {
            Ok(Op::Charge(Charge {
                key,
                meter: describe(meter.rate.as_ref(), policy.settings.lease_ms(), || {
                    Ok(meter.window(now))
                })?,
                cost,
                nonce: nonce::next(),
                force: false,
            }))
        });
        let charges: Vec<_> = charges.collect::<Result<_>>()?;
        let outcomes = apply_each(&policy.store, &charges, true).await.into_iter();
        let outcomes = outcomes.map(|outcome| match outcome? {
            Outcome::Charged(charged) => Ok(charged),
            _ => Err(unexpected_reply()),
        });
        let outcomes: Vec<_> = outcomes.collect::<Result<_>>()?;
        if !outcomes.contains(&Charged::OutsideWindow) {
            return Ok(outcomes);
        }
        let any_read = [Op::Get {
            key: &readings[0].key,
        }];
        policy.learn_time(policy.store.apply(List::new(&any_read)?).await?.now);
    }
    let message = "the store takes longer to read a batch of meters than their window lasts";
    Err(Error::new(ErrorKind::Unavailable, message))
}
