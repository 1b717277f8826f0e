//! What `lua/lists.lua` answers for each list.

use std::collections::BTreeMap;

use counterstore_core::driver::{Fault, decode_outcome, unexpected_reply};
use counterstore_core::{
    Error, ErrorKind, List, Op, Outcome, Outcomes, Record, Reply, Result, UnixMillis, Value,
};

use super::lists::writes;

/// A status is `RAN`, `PUT_OFF`, `REPLAYED`, or a position here, counted from 1.
const FAULTS: [Fault; 10] = [
    Fault::PastExpiry,
    Fault::NotAValue,
    Fault::NotAHash,
    Fault::NotThisMeter,
    Fault::NotAnId,
    Fault::NotACounter,
    Fault::Overflow,
    Fault::TooManyFields,
    Fault::IdReused,
    Fault::Unreadable,
];
const RAN: u8 = 0;
const PUT_OFF: u8 = 254;
const REPLAYED: u8 = 255;

// The outcomes of reads, which operation ids never store and so core has no codes for.
const NO_RECORD: u8 = 128;
const BYTES: u8 = 129;
const HASH: u8 = 130;
const NO_FIELD: u8 = 131;
const FIELD: u8 = 132;

/// One list's part of a batch's reply. Its caller decodes it, so that a large one holds up nobody.
pub(crate) struct PackedReply {
    now: UnixMillis,
    status: u8,
    body: smallvec::SmallVec<[u8; 64]>,
}

/// Splits the reply to a batch of this many `lists`. A malformed one gives too few parts.
pub(crate) fn split(reply: &[u8], lists: usize) -> impl Iterator<Item = PackedReply> {
    let (mut heads, mut texts) = reply.split_at_checked(8 + 8 * lists).unwrap_or_default();
    let now = number(&mut heads);
    std::iter::from_fn(move || {
        let head = usize::try_from(number(&mut heads)?).ok()?;
        Some(PackedReply {
            now: now?,
            status: (head % 256) as u8,
            body: smallvec::SmallVec::from_slice(texts.split_off(..head / 256)?),
        })
    })
}

impl PackedReply {
    /// Whether the script left this list out, because its reply was full.
    pub(crate) fn was_put_off(&self) -> bool {
        self.status == PUT_OFF
    }

    pub(crate) fn decode(&self, list: List<'_>, prefix: &str) -> Result<Reply> {
        let outcomes = match (self.status, list.id()) {
            (RAN, _) => match self.outcomes(list, outcome) {
                // The script did not see this fault, so it did not cancel the writes.
                Err(error) if writes(list) => return Err(error.with_outcome_unknown()),
                outcomes => outcomes?.ok_or_else(unexpected_reply)?,
            },
            (REPLAYED, Some(id)) => self
                .outcomes(list, |_, input| Ok(decode_outcome(input)))?
                .ok_or_else(|| Fault::Unreadable.at(id.key))?,
            _ => return Err(self.fault(prefix).unwrap_or_else(unexpected_reply)),
        };
        Ok(Reply {
            now: self.now,
            outcomes,
            replayed: self.status == REPLAYED,
        })
    }

    /// `None` unless the body is exactly one outcome for each operation.
    fn outcomes(
        &self,
        list: List<'_>,
        decode: impl Fn(&Op<'_>, &mut &[u8]) -> Result<Option<Outcome>>,
    ) -> Result<Option<Outcomes>> {
        let mut input = &self.body[..];
        let outcomes = list.ops().iter().map(|op| decode(op, &mut input));
        let outcomes: Option<Outcomes> = outcomes.collect::<Result<_>>()?;
        Ok(outcomes.filter(|_| input.is_empty()))
    }

    fn fault(&self, prefix: &str) -> Option<Error> {
        let key = str::from_utf8(self.body.get(prefix.len()..)?).ok()?;
        Some(FAULTS.get(usize::from(self.status) - 1)?.at(key))
    }
}

fn outcome(op: &Op<'_>, input: &mut &[u8]) -> Result<Option<Outcome>> {
    Ok(match op {
        Op::Get { key } => record(input, key).transpose()?.map(Outcome::Record),
        Op::HashGet { .. } => field(input).map(Outcome::Field),
        _ => decode_outcome(input),
    })
}

fn field(input: &mut &[u8]) -> Option<Option<Vec<u8>>> {
    match *input.split_off_first()? {
        NO_FIELD => Some(None),
        FIELD => Some(Some(string(input)?.to_vec())),
        _ => None,
    }
}

fn record(input: &mut &[u8], key: &str) -> Option<Result<Option<Record>>> {
    let code = *input.split_off_first()?;
    if code == NO_RECORD {
        return Some(Ok(None));
    }
    let expires_at = Some(number(input)?).filter(|&deadline| deadline != 0);
    let value = match code {
        BYTES => Value::Bytes(string(input)?.to_vec()),
        HASH => {
            let mut fields = BTreeMap::new();
            for _ in 0..length(input)? {
                // Only another program can have written such a field.
                let Ok(name) = str::from_utf8(string(input)?) else {
                    let problem = format!("key {key:?} has a field whose name is not UTF-8");
                    return Some(Err(Error::new(ErrorKind::WrongType, problem)));
                };
                fields.insert(name.to_owned(), string(input)?.to_vec());
            }
            Value::Hash(fields)
        }
        _ => return None,
    };
    Some(Ok(Some(Record { value, expires_at })))
}

pub(super) fn number(input: &mut &[u8]) -> Option<i64> {
    Some(f64::from_le_bytes(input.split_off(..8)?.try_into().ok()?) as i64)
}

fn length(input: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?) as usize)
}

fn string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(input)?;
    input.split_off(..length)
}
