//! Values, counters and hashes.

use std::collections::BTreeMap;

use counterstore_core::{Counter, Decrement, ErrorKind, Expiry, Outcome, Record, Restored, Value};

use super::{Answer, Content, Model, OPAQUE, in_range, narrow, whole_millis};

impl Model {
    pub(super) fn incr(&mut self, key: &str, by: i64, expiry: Expiry) -> Answer<Outcome> {
        let deadline = self.deadline_after_write(key, expiry)?;
        let value = in_range(self.counter(key)?.unwrap_or(0) + i128::from(by))?;
        self.put(key, Content::Bytes(value.to_string().into()), deadline);
        Ok(Outcome::Counter(Counter {
            value: narrow(value),
            expires_at: deadline.map(narrow),
        }))
    }

    pub(super) fn set_nx(&mut self, key: &str, value: &[u8], expiry: Expiry) -> Answer<Outcome> {
        let deadline = self.deadline_after_write(key, expiry)?;
        let absent = self.live(key).is_none();
        if absent {
            self.put(key, Content::Bytes(value.into()), deadline);
        }
        Ok(Outcome::Set(absent))
    }

    pub(super) fn hash_incr(
        &mut self,
        key: &str,
        field: &str,
        by: i64,
        expiry: Expiry,
    ) -> Answer<Outcome> {
        let deadline = self.deadline_after_write(key, expiry)?;
        let mut fields = self.fields(key)?;
        let old = fields
            .get(field)
            .map_or(Ok(0), |text| parse_counter(text))?;
        let value = in_range(old + i128::from(by))?;
        fields.insert(field.into(), value.to_string().into());
        self.put(key, Content::Hash(fields), deadline);
        Ok(Outcome::FieldCounter(narrow(value)))
    }

    pub(super) fn hash_put(
        &mut self,
        key: &str,
        field: &str,
        value: &[u8],
        expiry: Expiry,
    ) -> Answer<Outcome> {
        let deadline = self.deadline_after_write(key, expiry)?;
        let mut fields = self.fields(key)?;
        let is_new = fields.insert(field.into(), value.into()).is_none();
        self.put(key, Content::Hash(fields), deadline);
        Ok(Outcome::FieldAdded(is_new))
    }

    pub(super) fn decrement(&mut self, key: &str, by: u64) -> Answer<Decrement> {
        let Some(available) = self.counter(key)? else {
            return Ok(Decrement::Missing);
        };
        if available < i128::from(by) {
            return Ok(Decrement::Insufficient {
                available: narrow(available),
            });
        }
        let left = available - i128::from(by);
        self.put(
            key,
            Content::Bytes(left.to_string().into()),
            self.entries[key].deadline,
        );
        Ok(Decrement::Taken { left: narrow(left) })
    }

    pub(super) fn get(&self, key: &str) -> Option<Record> {
        let entry = self.live(key)?;
        let value = match &entry.content {
            Content::Bytes(bytes) => Value::Bytes(bytes.clone()),
            Content::Hash(fields) => Value::Hash(fields.clone()),
            _ => Value::Bytes(OPAQUE.into()),
        };
        Some(Record {
            value,
            expires_at: entry.deadline.map(narrow),
        })
    }

    pub(super) fn restore(&mut self, key: &str, record: &Record, overwrite: bool) -> Restored {
        let deadline = record.expires_at.map(i128::from);
        if deadline.is_some_and(|deadline| deadline <= self.now) {
            return Restored::Expired;
        }
        if self.live(key).is_some() && !overwrite {
            return Restored::Kept;
        }
        let content = match record.value.clone() {
            Value::Hash(fields) => Content::Hash(fields),
            Value::Bytes(bytes) => self
                .known_bytes
                .get(&bytes)
                .cloned()
                .unwrap_or(Content::Bytes(bytes)),
        };
        self.put(key, content, deadline);
        Restored::Stored
    }

    pub(super) fn fields(&self, key: &str) -> Answer<BTreeMap<String, Vec<u8>>> {
        match self.content(key) {
            None => Ok(BTreeMap::new()),
            Some(Content::Hash(fields)) => Ok(fields.clone()),
            Some(_) => Err(ErrorKind::WrongType),
        }
    }

    fn counter(&self, key: &str) -> Answer<Option<i128>> {
        match self.content(key) {
            None => Ok(None),
            Some(Content::Bytes(text)) => parse_counter(text).map(Some),
            Some(Content::Hash(_)) => Err(ErrorKind::WrongType),
            Some(_) => Err(ErrorKind::NotACounter),
        }
    }

    fn deadline_after_write(&self, key: &str, expiry: Expiry) -> Answer<Option<i128>> {
        let asked = match expiry {
            Expiry::After(ttl) => Some(self.now + whole_millis(ttl)),
            Expiry::At(instant) => Some(instant.into()),
            Expiry::Never => None,
        };
        if asked.is_some_and(|deadline| deadline <= self.now) {
            return Err(ErrorKind::InvalidInput);
        }
        Ok(self.live(key).and_then(|entry| entry.deadline).or(asked))
    }
}

/// Text is canonical if printing its number gives it back.
fn parse_counter(text: &[u8]) -> Answer<i128> {
    let number = String::from_utf8_lossy(text).parse().ok();
    number
        .filter(|number: &i128| number.to_string().as_bytes() == text && in_range(*number).is_ok())
        .ok_or(ErrorKind::NotACounter)
}
