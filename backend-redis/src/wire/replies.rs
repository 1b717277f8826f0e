//! The reply to a batch, as one for each list.

use std::mem;
use std::ops::Range;

use counterstore_core::UnixMillis;
use redis::Value;

use super::reply::Answer;
use super::{PackedList, PackedReply};

/// The reply that `lua/prelude.lua` describes.
pub(crate) struct Replies {
    now: UnixMillis,
    answers: Vec<u8>,
    /// Those of the latest list, or at first the time that precedes them.
    latest: Range<usize>,
    asides: Vec<Value>,
    /// If the next list repeats the latest: its [`PackedReply::repeats`].
    repeats: Option<(u64, u64)>,
}

impl Replies {
    /// `None` means a malformed reply, here and below.
    pub(crate) fn new(reply: Value) -> Option<Self> {
        let (answers, asides) = match reply {
            Value::BulkString(answers) => (answers, Vec::new()),
            Value::Array(pair) => match <[Value; 2]>::try_from(pair).ok()? {
                [Value::BulkString(answers), Value::Array(asides)] => (answers, asides),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self {
            now: UnixMillis::from_le_bytes(*answers.first_chunk()?),
            answers,
            latest: 0..size_of::<UnixMillis>(),
            asides,
            repeats: None,
        })
    }

    /// Takes the lists in the order in which they were packed, each with the one after it.
    pub(crate) fn next(
        &mut self,
        list: &mut PackedList,
        following: Option<&PackedList>,
    ) -> Option<PackedReply> {
        let repeats = self.repeats;
        self.repeats = following.and_then(|following| {
            let nonce = following.repeats(list)?;
            let (earlier, first_nonce) = repeats.unwrap_or((0, nonce));
            Some((earlier + 1, first_nonce))
        });
        let start = repeats.map_or(self.latest.end, |_| self.latest.start);
        let (mut rest, mut asides) = (&self.answers[start..], Vec::new());
        for _ in 0..list.ops {
            let answer = Answer::take(&mut rest)?;
            if let Answer::Aside(index) | Answer::NotRun(index) = answer {
                let value = self.asides.get_mut(index)?;
                asides.push(match self.repeats {
                    Some(_) => value.clone(),
                    None => mem::replace(value, Value::Nil),
                });
            }
            if let Answer::NotRun(_) = answer {
                break;
            }
        }
        self.latest = start..self.answers.len() - rest.len();
        let mut answers = list.take_buffer();
        answers.extend_from_slice(&self.answers[self.latest.clone()]);
        Some(PackedReply {
            now: self.now,
            answers,
            asides,
            repeats,
        })
    }
}
