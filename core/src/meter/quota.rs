//! Prepaid quotas. The stored numbers are the stage, the allowance, the spending, the lease and
//! how many loaders hold it.
//!
//! Loaders share a lease instead of waiting for each other, so one that crashes stalls nobody. The
//! lease only proves that no top-up came between reading the database and storing the allowance.

use super::format::{Kind, Stored};
use super::{Charging, Gauge, MeterWrite, corrected, take};
use crate::bounds::{LEASE_TTL, MAX_COUNT};
use crate::driver::{Fault, ttl_millis};
use crate::{Charge, Charged, Grant, Granted, Refund, UnixMillis};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// There only to carry a lease: the spending is not known yet.
    NeverLoaded = 0,
    Loaded = 1,
    Invalidated = 2,
}

#[derive(Clone, Copy)]
pub(super) struct Quota {
    generation: u64,
    end: UnixMillis,
    stage: Stage,
    granted: u64,
    spent: u64,
    /// Means something only while `holders` is above zero.
    lease: u64,
    holders: u64,
}

pub(crate) enum QuotaWrite {
    Nothing,
    Store(MeterWrite),
    Remove,
}

#[inline(always)]
pub(super) fn charge(
    charge: &Charge<'_>,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<Charging, Fault> {
    let Some(quota) = Quota::read(value, now)?.filter(|quota| quota.stage == Stage::Loaded) else {
        return Ok((Charged::Unloaded, None));
    };
    let (mut charged, write) = take(&quota, quota.granted, charge);
    if let Charged::Denied { retry_at, .. } = &mut charged {
        // No cost is too large for good: the next period brings an allowance of its own.
        *retry_at = Some(quota.end);
    }
    Ok((charged, write))
}

pub(crate) fn grant(
    step: Grant,
    now: UnixMillis,
    value: Option<&[u8]>,
) -> Result<(Granted, QuotaWrite), Fault> {
    Ok(match (step, Quota::read(value, now)?) {
        (
            Grant::Lease { .. },
            Some(Quota {
                stage: Stage::Loaded,
                ..
            }),
        ) => (Granted::AlreadyLoaded, QuotaWrite::Nothing),
        (Grant::Lease { nonce }, quota) => {
            let mut quota = quota.unwrap_or_else(|| Quota::never_loaded(nonce, now));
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
            },
            Some(quota),
        ) if quota.is_leased(lease) && now < until => {
            let spent = if quota.stage == Stage::NeverLoaded {
                used
            } else {
                quota.spent
            };
            let loaded = Quota {
                end: until,
                stage: Stage::Loaded,
                granted,
                spent,
                ..quota
            };
            (Granted::Done, loaded.with_holders(0))
        }
        (Grant::Load { .. }, _) => (Granted::Stale, QuotaWrite::Nothing),
        (Grant::Release { lease }, Some(quota)) if quota.is_leased(lease) => {
            (Granted::Done, quota.with_holders(quota.holders - 1))
        }
        (Grant::Invalidate, Some(mut quota)) => {
            if quota.stage == Stage::Loaded {
                quota.stage = Stage::Invalidated;
            }
            (
                Granted::Done,
                Quota {
                    granted: 0,
                    ..quota
                }
                .with_holders(0),
            )
        }
        (Grant::Release { .. } | Grant::Invalidate, _) => (Granted::Done, QuotaWrite::Nothing),
    })
}

impl Quota {
    #[inline(always)]
    pub(super) fn read(value: Option<&[u8]>, now: UnixMillis) -> Result<Option<Self>, Fault> {
        let Some(Stored {
            generation,
            end,
            numbers: [stage, granted, spent, lease, holders],
        }) = Stored::read(Kind::Quota, value, now)?
        else {
            return Ok(None);
        };
        let stage = match stage {
            0 => Stage::NeverLoaded,
            1 => Stage::Loaded,
            2 => Stage::Invalidated,
            _ => return Err(Fault::Unreadable),
        };
        Ok(Some(Self {
            generation,
            end,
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
            stage,
            granted: 0,
            spent: 0,
            lease: 0,
            holders: 0,
        }
    }

    pub(super) fn settle(&self, refund: &Refund<'_>) -> Result<MeterWrite, Fault> {
        Ok(Self {
            spent: corrected(self.spent, refund)?,
            ..*self
        }
        .write())
    }

    fn is_leased(&self, lease: u64) -> bool {
        self.holders > 0 && self.lease == lease
    }

    /// A quota with neither a lease nor any spending to remember is removed.
    fn with_holders(self, holders: u64) -> QuotaWrite {
        match (holders, self.stage) {
            (0, Stage::NeverLoaded) => QuotaWrite::Remove,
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

    #[inline(always)]
    fn write(self) -> MeterWrite {
        let numbers = [
            self.stage as u64,
            self.granted,
            self.spent,
            self.lease,
            self.holders,
        ];
        Stored {
            generation: self.generation,
            end: self.end,
            numbers,
        }
        .write(Kind::Quota)
    }
}

impl Gauge for Quota {
    #[inline(always)]
    fn generation(&self) -> u64 {
        self.generation
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.spent
    }

    #[inline(always)]
    fn falls_to(&self, _level: u64) -> UnixMillis {
        self.end
    }

    #[inline(always)]
    fn reset_at(&self) -> UnixMillis {
        self.end
    }

    #[inline(always)]
    fn anchor(&self) -> UnixMillis {
        self.end
    }

    #[inline(always)]
    fn plus(&self, cost: u64) -> MeterWrite {
        Self {
            spent: self.spent + cost,
            ..*self
        }
        .write()
    }
}
