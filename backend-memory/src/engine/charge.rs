//! One charge, without a list around it: the hot path of every limiter.

use std::collections::BTreeMap;

use counterstore_core::driver::{self, Body, Bytes, Change, Head, MeterWrite};
use counterstore_core::{Charge, Charged, List, Op, Outcome, Result, UnixMillis};

use super::budget::{Claim, Purpose};
use super::{Engine, InPlace, Key, Size, Table};

impl<T: Table> Engine<T> {
    /// Overwrites the meter where it lies, or creates it. Anything rarer goes the way of a list.
    #[inline(always)]
    pub(crate) fn charge(&self, charge: &Charge<'_>) -> Result<(UnixMillis, Charged)> {
        let key = self.hasher.key(charge.key);
        let mut table = self.shards[key.shard()].0.lock();
        let pin = table.pin(key);
        let now = self.time.now();
        let done = table.edit(
            key,
            &pin,
            #[inline(always)]
            |found| match found {
                InPlace::Value { deadline, value } => overwrite(charge, now, deadline, value),
                InPlace::Absent => Attempt::Absent,
                InPlace::Other => Attempt::NeedsList,
            },
        );
        let done = match done {
            Attempt::Done(charged) => return Ok((now, charged)),
            Attempt::Absent => self.create(&mut table, key, &pin, *charge, now),
            Attempt::NeedsList => None,
        };
        drop(table);
        match done {
            Some(charged) => Ok((now, charged)),
            None => self.charge_as_list(*charge),
        }
    }

    #[inline(never)]
    fn create(
        &self,
        table: &mut T,
        key: Key<'_>,
        pin: &T::Pin,
        charge: Charge<'_>,
        now: UnixMillis,
    ) -> Option<Charged> {
        let (charged, write) = driver::evaluate_charge(&charge, now, None).ok()?;
        if let Some(write) = write {
            let claim = Claim {
                bytes: T::weight(key.text.len(), Size::Value(write.value().len())),
                purpose: Purpose::NewKey,
            };
            if !self.budget.0.take(claim) {
                return None;
            }
            self.commit(table, key, pin, creation(key.text, &write));
        }
        Some(charged)
    }

    #[cold]
    fn charge_as_list(&self, charge: Charge<'_>) -> Result<(UnixMillis, Charged)> {
        let reply = self.apply(List::new(&[Op::Charge(charge)])?)?;
        let [Outcome::Charged(charged)] = reply.outcomes[..] else {
            return Err(driver::unexpected_reply());
        };
        Ok((reply.now, charged))
    }
}

enum Attempt {
    Done(Charged),
    Absent,
    /// Nothing was written. Errors come this way too, and the list reports them.
    NeedsList,
}

#[inline(always)]
fn overwrite(
    charge: &Charge<'_>,
    now: UnixMillis,
    deadline: &mut [u8; 8],
    value: &mut [u8],
) -> Attempt {
    let old_deadline = UnixMillis::from_ne_bytes(*deadline);
    let live = (now < old_deadline).then_some(&*value);
    let Ok((charged, write)) = driver::evaluate_charge(charge, now, live) else {
        return Attempt::NeedsList;
    };
    if let Some(write) = write {
        // The sweeper finds a later deadline by itself, but has to be told of an earlier one.
        if write.value().len() != value.len() || write.expires_at() < old_deadline {
            return Attempt::NeedsList;
        }
        value.copy_from_slice(write.value());
        *deadline = write.expires_at().to_ne_bytes();
    }
    Attempt::Done(charged)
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
