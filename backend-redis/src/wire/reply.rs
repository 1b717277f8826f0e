//! What a script answers for one list.

use std::collections::BTreeMap;
use std::iter;

use counterstore_core::bounds::MAX_COUNT;
use counterstore_core::charges::{Meters, charge_all};
use counterstore_core::driver::{Fault, MeterWrite, decode_outcome, unexpected_reply};
use counterstore_core::{
    Charge, Charged, Error, ErrorKind, List, Op, Outcome, Outcomes, Record, Reply, Result,
    UnixMillis, Value as Stored,
};
use redis::Value;

use super::list::writes;

/// A status is `PUT_OFF`, `REPLAYED`, or a position here, counted from 1.
const FAULTS: [Fault; 11] = [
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
    Fault::TooManyHolders,
];
const PUT_OFF: i64 = -1;
const REPLAYED: i64 = -2;

/// The first bytes of the answers that are no outcomes. A stored meter starts with `METER`.
const NOTHING: u8 = 0;
const METER: u8 = 0xFC;
const NOT_RUN: u8 = 0xFE;
const ASIDE: u8 = 0xFF;

/// What a script says for one operation, or for a list that did not run.
pub(super) enum Answer<'a> {
    /// No meter, record or field.
    Nothing,
    /// The meter that a charge found.
    Meter(&'a [u8]),
    Outcome(Outcome),
    /// Where among the batch's asides the answer is.
    Aside(usize),
    /// Where its status and text are.
    NotRun(usize),
}

impl<'a> Answer<'a> {
    /// Takes one off the front of `input`. `None` means a malformed answer, here and below.
    #[inline]
    pub(super) fn take(input: &mut &'a [u8]) -> Option<Self> {
        let index = |low, high| usize::from(u16::from_le_bytes([low, high]));
        let (answer, size) = match **input {
            [NOTHING, ..] => (Self::Nothing, 1),
            [METER, kind, ..] => {
                let size = meter_size(kind)?;
                (Self::Meter(input.get(..size)?), size)
            }
            [ASIDE, low, high, ..] => (Self::Aside(index(low, high)), 3),
            [NOT_RUN, ASIDE, low, high, ..] => (Self::NotRun(index(low, high)), 4),
            _ => return decode_outcome(input).map(Self::Outcome),
        };
        *input = &input[size..];
        Some(answer)
    }
}

/// By the second byte of its header. The script has checked it. Logs are set aside.
fn meter_size(kind: u8) -> Option<usize> {
    match kind {
        0x11 => Some(24),
        0x12 => Some(32),
        0x13 => Some(40),
        0x14 => Some(56),
        0x18 => Some(64),
        _ => None,
    }
}

/// One list's part of a batch's reply.
pub(crate) struct PackedReply {
    pub(super) now: UnixMillis,
    pub(super) answers: Vec<u8>,
    /// What the answers have set aside, in their order.
    pub(super) asides: Vec<Value>,
    /// For a charge that shared a step: how many came before it, and the nonce of the first.
    pub(super) repeats: Option<(u64, u64)>,
}

impl PackedReply {
    /// Whether the script left this list out, because it had read enough for one call.
    pub(crate) fn was_put_off(&self) -> bool {
        matches!(self.status(), Some((PUT_OFF, _)))
    }

    /// Why the list did not run, and the text that goes with that.
    fn status(&self) -> Option<(i64, &[u8])> {
        let [Value::Array(status)] = &self.asides[..] else {
            return None;
        };
        match &status[..] {
            [Value::Int(status), Value::BulkString(text)] => Some((*status, text)),
            _ => None,
        }
    }

    pub(crate) fn decode(self, list: List<'_>, prefix: &str) -> Result<Reply> {
        let now = self.now;
        let (outcomes, replayed) = match (self.status(), list.id()) {
            (None, _) => (self.outcomes(list)?, false),
            (Some((REPLAYED, record)), Some(id)) => {
                let outcomes = remembered(record, list);
                (outcomes.ok_or_else(|| Fault::Unreadable.at(id.key))?, true)
            }
            (Some((status, key)), _) => {
                return Err(fault(status, key, prefix).unwrap_or_else(unexpected_reply));
            }
        };
        Ok(Reply {
            now,
            outcomes,
            replayed,
        })
    }

    fn outcomes(self, list: List<'_>) -> Result<Outcomes> {
        let (mut answers, mut asides) = (&self.answers[..], self.asides.into_iter());
        let charged = |charge: &Charge<'_>, found: Option<&[u8]>| {
            Found(found).outcome(*charge, self.repeats, self.now)
        };
        let mut outcome = |op: &Op<'_>| {
            Some(match (op, Answer::take(&mut answers)?) {
                (_, Answer::Outcome(outcome)) => Ok(outcome),
                (Op::Charge(charge), Answer::Meter(meter)) => charged(charge, Some(meter)),
                (Op::Charge(charge), Answer::Nothing) => charged(charge, None),
                (Op::Get { .. }, Answer::Nothing) => Ok(Outcome::Record(None)),
                (Op::HashGet { .. }, Answer::Nothing) => Ok(Outcome::Field(None)),
                (_, Answer::Aside(_)) => match (op, asides.next()?) {
                    (Op::Charge(charge), Value::BulkString(log)) => charged(charge, Some(&log)),
                    (Op::Get { key }, Value::Array(parts)) => {
                        record(key, parts)?.map(|record| Outcome::Record(Some(record)))
                    }
                    (Op::HashGet { .. }, Value::BulkString(text)) => Ok(Outcome::Field(Some(text))),
                    _ => return None,
                },
                _ => return None,
            })
        };
        let mut outcomes = Outcomes::new();
        for op in list.ops() {
            match outcome(op).ok_or_else(unexpected_reply)? {
                Ok(outcome) => outcomes.push(outcome),
                // The script did not see this fault, so it did not cancel the writes.
                Err(error) if writes(list) => return Err(error.with_outcome_unknown()),
                Err(error) => return Err(error),
            }
        }
        Ok(outcomes)
    }
}

/// The meter that a charge's step found.
struct Found<'a>(Option<&'a [u8]>);

impl Found<'_> {
    fn outcome(
        &self,
        charge: Charge<'_>,
        repeats: Option<(u64, u64)>,
        now: UnixMillis,
    ) -> Result<Outcome> {
        let mut write = None;
        if let Some((earlier, nonce)) = repeats.filter(|_| charge.cost > 0) {
            // The earlier ones are one charge, of as many of them as fitted.
            let within = |room: u64| Charge {
                cost: charge.cost * earlier.min(room / charge.cost),
                nonce,
                ..charge
            };
            write = match self.replay(within(MAX_COUNT), now)? {
                (Charged::Denied { usage, .. }, _) => self.replay(within(usage.remaining), now)?.1,
                (_, write) => write,
            };
        }
        let found = Found(write.as_ref().map(MeterWrite::value).or(self.0));
        Ok(Outcome::Charged(found.replay(charge, now)?.0))
    }

    /// Makes the charge again, to learn what it gave and what it wrote.
    fn replay(&self, charge: Charge<'_>, now: UnixMillis) -> Result<(Charged, Option<MeterWrite>)> {
        let (mut outcomes, mut writes) = ([Charged::Unloaded], [None]);
        charge_all(iter::once(&charge), now, self, &mut outcomes, &mut writes)
            .map_err(|(_, fault)| fault.at(charge.key))?;
        let ([outcome], [write]) = (outcomes, writes);
        Ok((outcome, write))
    }
}

impl Meters for Found<'_> {
    fn value(&self, _: usize) -> Result<Option<&[u8]>, Fault> {
        Ok(self.0)
    }

    fn share_a_key(&self, _: usize, _: usize) -> bool {
        true
    }
}

/// `None` unless `record` is exactly one outcome for each operation.
fn remembered(mut record: &[u8], list: List<'_>) -> Option<Outcomes> {
    let outcomes = list.ops().iter().map(|_| decode_outcome(&mut record));
    let outcomes = outcomes.collect::<Option<_>>()?;
    record.is_empty().then_some(outcomes)
}

fn fault(status: i64, key: &[u8], prefix: &str) -> Option<Error> {
    let key = str::from_utf8(key.get(prefix.len()..)?).ok()?;
    Some(FAULTS.get(usize::try_from(status - 1).ok()?)?.at(key))
}

fn record(key: &str, parts: Vec<Value>) -> Option<Result<Record>> {
    let [value, Value::Int(deadline)] = <[Value; 2]>::try_from(parts).ok()? else {
        return None;
    };
    let value = match value {
        Value::BulkString(bytes) => Stored::Bytes(bytes),
        Value::Array(texts) => {
            let (mut texts, mut fields) = (texts.into_iter(), BTreeMap::new());
            while let Some(name) = texts.next() {
                let (Value::BulkString(name), Value::BulkString(value)) = (name, texts.next()?)
                else {
                    return None;
                };
                // Only another program can have written such a field.
                let Ok(name) = String::from_utf8(name) else {
                    let problem = format!("key {key:?} has a field whose name is not UTF-8");
                    return Some(Err(Error::new(ErrorKind::WrongType, problem)));
                };
                fields.insert(name, value);
            }
            Stored::Hash(fields)
        }
        _ => return None,
    };
    let expires_at = (deadline != 0).then_some(deadline);
    Some(Ok(Record { value, expires_at }))
}
