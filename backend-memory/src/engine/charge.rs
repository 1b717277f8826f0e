//! One charge, without a list around it: the hot path of every limiter.

use std::collections::BTreeMap;

use counterstore_core::driver::{self, Body, Bytes, Change, Head, MeterWrite};
use counterstore_core::{Charge, Charged, List, Meter, Op, Outcome, Result, UnixMillis};

use super::budget::{Claim, Purpose};
use super::lock::Guard;
use super::{Engine, InPlace, Key, Size, Table};

impl<T: Table> Engine<T> {
    /// Overwrites the meter where it lies, or creates it. Anything rarer goes the way of a list.
    #[inline(always)]
    pub(crate) fn charge(&self, charge: &Charge<'_>) -> Result<(UnixMillis, Charged)> {
        let key = self.hasher.key(charge.key);
        let mut table = self.shards[key.shard()].0.lock();
        let pin = table.pin(key);
        let overwritten = table.edit(
            key,
            &pin,
            #[inline(always)]
            |found| {
                // After the lookup, so that the processor reads the clock while it waits for memory.
                let now = self.time.now();
                Some((now, overwrite(charge, now, found)?))
            },
        );
        match overwritten {
            Some(done) => Ok(done),
            None => {
                let (now, charged) = self.create(table, key.hash, pin, *charge)?;
                Ok((now, charged))
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn create(
        &self,
        mut table: Guard<'_, T>,
        hash: u64,
        pin: T::Pin,
        charge: Charge<'_>,
    ) -> Result<(UnixMillis, Charged)> {
        let text = charge.key;
        let key = Key { hash, text };
        if table.read(key, &pin, |stored| stored.is_none()) {
            let now = self.time.now();
            let (charged, write) = driver::evaluate_charge(&charge, now, None)?;
            let Some(write) = write else {
                return Ok((now, charged));
            };
            let claim = Claim {
                bytes: T::weight(key.text.len(), Size::Value(write.value().len())),
                purpose: Purpose::NewKey,
            };
            if self.budget.0.take(claim) {
                self.commit(&mut table, key, &pin, &creation(key.text, &write));
                return Ok((now, charged));
            }
        }
        drop(table);
        let reply = self.apply(List::new(&[Op::Charge(charge)])?)?;
        let [Outcome::Charged(charged)] = reply.outcomes[..] else {
            return Err(driver::unexpected_reply());
        };
        Ok((reply.now, charged))
    }
}

/// Gives `None`, having written nothing, if the charge fails or needs more than an overwrite.
#[inline(always)]
fn overwrite(charge: &Charge<'_>, now: UnixMillis, found: InPlace<'_>) -> Option<Charged> {
    // Given the algorithm and the length of its value, the compiler keeps the meter in registers.
    match charge.meter {
        Meter::Calendar { .. } | Meter::FirstHit { .. } => overwrite_as::<24>(charge, now, found),
        Meter::Sliding { .. } => overwrite_as::<32>(charge, now, found),
        Meter::Gcra { .. } => overwrite_as::<40>(charge, now, found),
        Meter::Quota => overwrite_as::<56>(charge, now, found),
    }
}

#[inline(always)]
fn overwrite_as<const LEN: usize>(
    charge: &Charge<'_>,
    now: UnixMillis,
    InPlace { deadline, value }: InPlace<'_>,
) -> Option<Charged> {
    let value: &mut [u8; LEN] = value.as_mut_array()?;
    let old_deadline = UnixMillis::from_ne_bytes(*deadline);
    let live = (now < old_deadline).then_some(&value[..]);
    // Dropping an error where it lies would pin the whole result to the stack.
    let evaluated = driver::evaluate_charge(charge, now, live).map_err(drop);
    let (charged, write) = evaluated.ok()?;
    if let Some(write) = write {
        // The sweeper finds a later deadline by itself, but has to be told of an earlier one.
        if write.expires_at() < old_deadline {
            return None;
        }
        *value = *write.value().as_array()?;
        *deadline = write.expires_at().to_ne_bytes();
    }
    Some(charged)
}

#[inline]
fn creation<'a>(key: &'a str, write: &MeterWrite) -> Change<'a> {
    let head = Head {
        body: Body::Value(Bytes::from_slice(write.value())),
        expires_at: Some(write.expires_at()),
    };
    Change {
        key,
        clear_fields: false,
        head: Some(head),
        fields: BTreeMap::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A wrong length would still give the right answers, by the slow way.
    #[test]
    fn the_meter_of_every_rate_is_overwritten_in_place() {
        let (limit, period_ms) = (10, 1_000);
        for meter in [
            Meter::Calendar {
                limit,
                start: 0,
                end: 1_000,
            },
            Meter::FirstHit { limit, period_ms },
            Meter::Sliding { limit, period_ms },
            Meter::Gcra {
                amount: 1,
                period_ms,
                burst: limit,
            },
        ] {
            let charge = Charge {
                key: "key",
                meter,
                cost: 1,
                nonce: 1,
            };
            let write = driver::evaluate_charge(&charge, 1, None)
                .unwrap()
                .1
                .unwrap();
            let deadline = &mut write.expires_at().to_ne_bytes();
            let value = &mut write.value().to_vec()[..];
            assert!(overwrite(&charge, 2, InPlace { deadline, value }).is_some());
            assert_ne!(value, write.value(), "{meter:?}");
        }
    }
}
