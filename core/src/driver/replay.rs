//! Operation ids. The record is a header, the list's fingerprint, and its encoded outcomes.

use super::draft::Draft;
use super::outcome_format::{decode_outcome, encode_outcome};
use super::{Body, Bytes, Fault, Head, Records, ttl_millis};
use crate::meter::format::{Kind, header, strip_header};
use crate::{List, Outcome, Outcomes, Result, Ticket};

impl<'a, R: Records> Draft<'a, '_, R> {
    /// The outcomes that the list's id remembers, if it has one and the store knows it.
    pub(super) fn recall(&mut self, list: List<'a>) -> Result<Option<Outcomes>> {
        let Some(id) = list.id() else {
            return Ok(None);
        };
        let slot = self.load(id.key)?;
        let value = slot.value(Fault::NotAnId)?;
        value
            .map(|value| decode(value, list).map_err(|fault| fault.at(id.key)))
            .transpose()
    }

    pub(super) fn remember(&mut self, list: List<'a>, outcomes: &[Outcome]) -> Result<()> {
        let Some(id) = list.id() else {
            return Ok(());
        };
        let mut value = Bytes::from_slice(&header(Kind::OperationId));
        value.extend_from_slice(&list.fingerprint());
        for outcome in outcomes {
            encode_outcome(outcome, &mut value);
        }
        let slot = self.load(id.key)?;
        self.put_value(&slot, value, Some(self.now + ttl_millis(id.ttl)));
        Ok(())
    }

    /// Deletes the id at `key` if it remembers `ticket`, and not a later charge that reused it.
    pub(super) fn forget(&mut self, key: &'a str, ticket: &Ticket) -> Result<()> {
        let numbers = [
            ticket.generation,
            ticket.anchor.cast_unsigned(),
            ticket.serial,
        ];
        let encoded = numbers.map(u64::to_le_bytes);
        let encoded = encoded.as_flattened();
        let slot = self.load(key)?;
        if let Some(Head {
            body: Body::Value(value),
            ..
        }) = &slot.head
            && value.windows(encoded.len()).any(|bytes| bytes == encoded)
        {
            self.replace(&slot, None);
        }
        Ok(())
    }
}

fn decode(value: &[u8], list: List<'_>) -> Result<Outcomes, Fault> {
    let body = strip_header(value, Kind::OperationId, Fault::NotAnId)?;
    let (fingerprint, mut encoded) = body.split_first_chunk().ok_or(Fault::Unreadable)?;
    if *fingerprint != list.fingerprint() {
        return Err(Fault::IdReused);
    }
    let outcomes = list.ops().iter().map(|_| decode_outcome(&mut encoded));
    let outcomes: Option<Outcomes> = outcomes.collect();
    outcomes
        .filter(|_| encoded.is_empty())
        .ok_or(Fault::Unreadable)
}
