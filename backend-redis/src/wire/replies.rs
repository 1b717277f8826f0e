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
    /// Those of the latest list.
    latest: Range<usize>,
    /// The whole reply, in which an answer names what it has set aside.
    values: Vec<Value>,
    /// If the next list repeats the latest: its [`PackedReply::repeats`].
    repeats: Option<(u64, u64)>,
}

impl Replies {
    /// `None` means a malformed reply, here and below.
    pub(crate) fn new(mut values: Vec<Value>) -> Option<Self> {
        let [Value::Int(now), Value::BulkString(answers), ..] = &mut values[..] else {
            return None;
        };
        Some(Self {
            now: *now,
            answers: mem::take(answers),
            latest: 0..0,
            values,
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
                let value = self.values.get_mut(index)?;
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
