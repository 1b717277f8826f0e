//! Prepaid quotas. The stored numbers are the stage, the allowance, the spending, the lease and
//! how many loaders hold it.
//!
//! Loaders share a lease instead of waiting for each other, so one that crashes stalls nobody. The
//! lease only proves that no top-up came between reading the database and storing the allowance.
//!
//! A load's `not_before` is kept in the number that its stage does not use: the lease while the
//! quota is loaded, and the allowance while it is not. Programs that predate it ignore both.

use super::format::{Kind, MeterWrite, Stored, deadline};
use super::gauge::{Correction, Gauge, Verdict, corrected, in_range, take};
use crate::bounds::{LEASE_TTL, MAX_COUNT};
use crate::expiry::ttl_millis;
use crate::fault::Fault;
use crate::{Charge, Charged, Grant, Granted, Refund, UnixMillis};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// There only to carry a lease or a late excess: the rest of the spending is not known yet.
    NeverLoaded = 0,
    Loaded = 1,
    Invalidated = 2,
}

#[derive(Clone, Copy)]
pub(super) struct Quota {
    generation: u64,
    pub(super) end: UnixMillis,
    /// A clock that shows less than this has been set back since the load.
    not_before: UnixMillis,
    stage: Stage,
    pub(super) granted: u64,
    pub(super) spent: u64,
    /// Means something only while `holders` is above zero.
    lease: u64,
    holders: u64,
}

pub(crate) enum QuotaWrite {
    Nothing,
    Store(MeterWrite),
    Remove,
}

#[inline(never)]
pub(super) fn charge(
    charge: &Charge<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
    verdict: &mut Verdict<'_>,
) -> Result<(), Fault> {
    let Some(quota) = Quota::read(value, now)?.filter(|quota| quota.is_loaded(now)) else {
        *verdict.outcome = Charged::Unloaded;
        return Ok(());
    };
    take(&quota, quota.granted, charge, verdict)?;
    if let Charged::Denied { retry_at, .. } = verdict.outcome {
        // No cost is too large for good: the next period brings an allowance of its own.
        *retry_at = deadline(quota.end);
    }
    Ok(())
}

pub(super) fn correct(
    refund: &Refund<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<Correction>, Fault> {
    let lapses_at = refund.ticket.anchor;
    let Some(mut quota) = Quota::read(value, now)?
        .filter(|quota| refund.ticket.is_open(quota.generation, lapses_at, now))
    else {
        return Ok(None);
    };
    quota.spent = corrected(quota.spent, refund)?;
    let write = Some(quota.write());
    Ok(Some(Correction { write, lapses_at }))
}

/// Needs no allowance, since whoever settles may have no loader. `None` if the period is wrong.
pub(super) fn add_late(
    refund: &Refund<'_>,
    excess: u64,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Option<MeterWrite>, Fault> {
    let mut quota = Quota::read(value, now)?.unwrap_or(Quota {
        end: now,
        ..Quota::never_loaded(refund.nonce, now)
    });
    if quota.stage == Stage::NeverLoaded {
        if refund.quota_end <= now {
            return Ok(None);
        }
        quota.end = quota.end.max(refund.quota_end);
    }
    quota.spent = in_range(quota.spent + excess)?;
    Ok(Some(quota.write()))
}

pub(crate) fn grant(
    step: Grant,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<(Granted, QuotaWrite), Fault> {
    Ok(match (step, Quota::read(value, now)?) {
        (Grant::Lease { .. }, Some(quota)) if quota.is_loaded(now) => {
            (Granted::AlreadyLoaded, QuotaWrite::Nothing)
        }
        (Grant::Lease { nonce }, quota) => {
            let mut quota = quota.map_or_else(|| Quota::never_loaded(nonce, now), Quota::unloaded);
            if quota.holders == 0 {
                quota.lease = nonce;
            }
            quota.holders = MAX_COUNT.min(quota.holders + 1);
            (
                Granted::Leased(quota.lease),
                QuotaWrite::Store(quota.write()),
            )
        }
        (
            Grant::Load {
                lease,
                granted,
                used,
                until,
                not_before,
            },
            Some(mut quota),
        ) if quota.is_leased(lease) && now < until => {
            if quota.stage == Stage::NeverLoaded {
                quota.spent = MAX_COUNT.min(quota.spent + used);
            } else if now < quota.not_before && until < quota.end {
                // The spending belongs to a period that only a wrong clock had reached.
                (quota.generation, quota.spent) = (lease, used);
            }
            let loaded = Quota {
                end: until,
                not_before,
                stage: Stage::Loaded,
                granted,
                ..quota
            };
            (Granted::Done, loaded.with_holders(0))
        }
        (Grant::Load { .. }, _) => (Granted::Stale, QuotaWrite::Nothing),
        (Grant::Release { lease }, Some(quota)) if quota.is_leased(lease) => {
            (Granted::Done, quota.with_holders(quota.holders - 1))
        }
        (Grant::Invalidate, Some(quota)) => (Granted::Done, quota.unloaded().with_holders(0)),
        (Grant::Release { .. } | Grant::Invalidate, _) => (Granted::Done, QuotaWrite::Nothing),
    })
}

impl Quota {
    #[inline]
    pub(super) fn read(value: Option<&[u8]>, now: UnixMillis) -> Result<Option<Self>, Fault> {
        let Some(Stored {
            generation,
            end,
            numbers: [stage, granted, spent, lease, holders],
        }) = Stored::read(Kind::Quota, value, now)?
        else {
            return Ok(None);
        };
        let (stage, granted, lease, not_before) = match stage {
            0 => (Stage::NeverLoaded, 0, lease, granted),
            1 => (Stage::Loaded, granted, 0, lease),
            2 => (Stage::Invalidated, 0, lease, granted),
            _ => return Err(Fault::Unreadable),
        };
        Ok(Some(Self {
            generation,
            end,
            not_before: not_before.cast_signed(),
            stage,
            granted,
            spent,
            lease,
            holders,
        }))
    }

    fn never_loaded(generation: u64, now: UnixMillis) -> Self {
        let (end, stage) = (now + ttl_millis(LEASE_TTL), Stage::NeverLoaded);
        Self {
            generation,
            end,
            not_before: 0,
            stage,
            granted: 0,
            spent: 0,
            lease: 0,
            holders: 0,
        }
    }

    #[inline]
    pub(super) fn is_loaded(&self, now: UnixMillis) -> bool {
        self.stage == Stage::Loaded && self.not_before <= now
    }

    fn unloaded(mut self) -> Self {
        if self.stage == Stage::Loaded {
            (self.stage, self.granted) = (Stage::Invalidated, 0);
        }
        self
    }

    fn is_leased(&self, lease: u64) -> bool {
        self.holders > 0 && self.lease == lease
    }

    /// A quota with neither a lease nor any spending to remember is removed.
    fn with_holders(self, holders: u64) -> QuotaWrite {
        match (holders, self.stage) {
            (0, Stage::NeverLoaded) if self.spent == 0 => QuotaWrite::Remove,
            (0, _) => QuotaWrite::Store(
                Self {
                    lease: 0,
                    holders,
                    ..self
                }
                .write(),
            ),
            _ => QuotaWrite::Store(Self { holders, ..self }.write()),
        }
    }

    #[inline]
    fn write(self) -> MeterWrite {
        let (granted, lease) = match self.stage {
            Stage::Loaded => (self.granted, self.not_before.cast_unsigned()),
            Stage::NeverLoaded | Stage::Invalidated => {
                (self.not_before.cast_unsigned(), self.lease)
            }
        };
        let numbers = [self.stage as u64, granted, self.spent, lease, self.holders];
        Stored {
            generation: self.generation,
            end: self.end,
            numbers,
        }
        .write(Kind::Quota)
    }
}

impl Gauge for Quota {
    #[inline]
    fn generation(&self) -> u64 {
        self.generation
    }

    #[inline]
    fn used(&self) -> u64 {
        self.spent
    }

    #[inline]
    fn falls_to(&self, _level: u64) -> UnixMillis {
        self.end
    }

    #[inline]
    fn reset_at(&self) -> UnixMillis {
        self.end
    }

    #[inline]
    fn anchor(&self) -> UnixMillis {
        self.end
    }

    #[inline]
    fn plus(&self, cost: u64) -> MeterWrite {
        Self {
            spent: self.spent + cost,
            ..*self
        }
        .write()
    }
}
