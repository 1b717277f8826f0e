//! The operations on plain values and hashes.

use super::draft::{Draft, Slot};
use super::{Body, Bytes, Fault, Head, Records, ttl_millis};
use crate::bounds::MAX_HASH_FIELDS;
use crate::{Counter, Decrement, Expiry, Record, Restored, Result, UnixMillis, Value, counter};

impl<'a, R: Records> Draft<'a, '_, R> {
    pub(super) fn incr(&mut self, key: &'a str, by: i64, expiry: Expiry) -> Result<Counter> {
        let deadline = self.deadline(key, expiry)?;
        let slot = self.load(key)?;
        let value = add(key, slot.value(Fault::NotAValue)?, by)?;
        let expires_at = slot.expires_at().or(deadline);
        self.put_value(&slot, counter::format(value), expires_at);
        Ok(Counter { value, expires_at })
    }

    pub(super) fn set_nx(&mut self, key: &'a str, value: &[u8], expiry: Expiry) -> Result<bool> {
        let deadline = self.deadline(key, expiry)?;
        let slot = self.load(key)?;
        if slot.head.is_none() {
            self.put_value(&slot, Bytes::from_slice(value), deadline);
        }
        Ok(slot.head.is_none())
    }

    pub(super) fn decrement(&mut self, key: &'a str, by: u64) -> Result<Decrement> {
        let slot = self.load(key)?;
        let Some(value) = slot.value(Fault::NotAValue)? else {
            return Ok(Decrement::Missing);
        };
        let available = read_counter(key, value)?;
        let left = available - by.cast_signed();
        if left < 0 {
            return Ok(Decrement::Insufficient { available });
        }
        self.put_value(&slot, counter::format(left), slot.expires_at());
        Ok(Decrement::Taken { left })
    }

    pub(super) fn hash_incr(
        &mut self,
        key: &'a str,
        field: &'a str,
        by: i64,
        expiry: Expiry,
    ) -> Result<i64> {
        let mut sum = 0;
        self.write_field(key, field, expiry, |old| {
            sum = add(key, old, by)?;
            Ok(counter::format(sum))
        })?;
        Ok(sum)
    }

    pub(super) fn hash_put(
        &mut self,
        key: &'a str,
        field: &'a str,
        value: &[u8],
        expiry: Expiry,
    ) -> Result<bool> {
        self.write_field(key, field, expiry, |_| Ok(Bytes::from_slice(value)))
    }

    /// Sets a field from its old value, and says whether it is new.
    fn write_field(
        &mut self,
        key: &'a str,
        field: &'a str,
        expiry: Expiry,
        new_value: impl FnOnce(Option<&[u8]>) -> Result<Bytes>,
    ) -> Result<bool> {
        let deadline = self.deadline(key, expiry)?;
        let slot = self.load(key)?;
        let old = self.field_if_live(&slot, field)?;
        let value = new_value(old.as_deref())?;
        let len = slot.hash_len()?.unwrap_or(0);
        if old.is_none() && len >= MAX_HASH_FIELDS {
            return Err(Fault::TooManyFields.at(key));
        }
        let head = Some(Head {
            body: Body::Hash {
                len: len + usize::from(old.is_none()),
            },
            expires_at: slot.expires_at().or(deadline),
        });
        let change = match slot.head {
            Some(_) => self.update(&slot, head),
            None => self.replace(&slot, head),
        };
        change.fields.insert(field, value);
        Ok(old.is_none())
    }

    pub(super) fn hash_get(&mut self, key: &'a str, field: &str) -> Result<Option<Vec<u8>>> {
        let slot = self.load(key)?;
        Ok(self.field_if_live(&slot, field)?.map(Bytes::into_vec))
    }

    fn field_if_live(&mut self, slot: &Slot<'a>, field: &str) -> Result<Option<Bytes>> {
        match slot.hash_len()? {
            Some(_) => self.field(slot, field),
            None => Ok(None),
        }
    }

    pub(super) fn get(&mut self, key: &'a str) -> Result<Option<Record>> {
        let slot = self.load(key)?;
        let Some(head) = &slot.head else {
            return Ok(None);
        };
        let value = match &head.body {
            Body::Value(bytes) => Value::Bytes(bytes.to_vec()),
            Body::Hash { .. } => Value::Hash(self.fields(&slot)?),
        };
        Ok(Some(Record {
            value,
            expires_at: head.expires_at,
        }))
    }

    pub(super) fn delete(&mut self, key: &'a str) -> Result<bool> {
        let slot = self.load(key)?;
        if slot.head.is_some() {
            self.replace(&slot, None);
        }
        Ok(slot.head.is_some())
    }

    pub(super) fn restore(
        &mut self,
        key: &'a str,
        record: &'a Record,
        overwrite: bool,
    ) -> Result<Restored> {
        let expires_at = record.expires_at;
        if expires_at.is_some_and(|deadline| deadline <= self.now) {
            return Ok(Restored::Expired);
        }
        let slot = self.load(key)?;
        if slot.head.is_some() && !overwrite {
            return Ok(Restored::Kept);
        }
        match &record.value {
            Value::Bytes(value) => self.put_value(&slot, Bytes::from_slice(value), expires_at),
            Value::Hash(fields) => {
                let body = Body::Hash { len: fields.len() };
                let fields = fields
                    .iter()
                    .map(|(field, value)| (&field[..], Bytes::from_slice(value)));
                self.replace(&slot, Some(Head { body, expires_at })).fields = fields.collect();
            }
        }
        Ok(Restored::Stored)
    }

    fn deadline(&self, key: &str, expiry: Expiry) -> Result<Option<UnixMillis>> {
        match expiry {
            Expiry::After(ttl) => Ok(Some(self.now + ttl_millis(ttl))),
            Expiry::At(instant) if instant > self.now => Ok(Some(instant)),
            Expiry::At(_) => Err(Fault::PastExpiry.at(key)),
            Expiry::Never => Ok(None),
        }
    }
}

fn read_counter(key: &str, value: &[u8]) -> Result<i64> {
    counter::parse(value).ok_or_else(|| Fault::NotACounter.at(key))
}

fn add(key: &str, old: Option<&[u8]>, by: i64) -> Result<i64> {
    let old = old.map_or(Ok(0), |value| read_counter(key, value))?;
    counter::in_range(old + by).ok_or_else(|| Fault::Overflow.at(key))
}
