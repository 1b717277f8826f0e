//! Requests that have been sent: how they go out together, and how one reply answers them all.

use std::collections::HashSet;

use counterstore_core::driver::unexpected_reply;
use counterstore_core::{Error, Result};
use redis::{Cmd, Value, cmd};

use super::rejection::Rejection;
use super::{Answer, Company, Request, Retry, Work};
use crate::connection::Connection;
use crate::script::Needs;
use crate::wire::{ScriptCall, charges, replies};

/// One script call with its lists, or one request's plain commands.
pub(super) struct Flight {
    pub(super) requests: Vec<Request>,
    pub(super) weight: usize,
    pub(super) ends_round: bool,
    /// Empty unless the lists hold only charges.
    positions: charges::Positions,
    /// The replies before the last, and how many are still to come.
    earlier: Vec<Value>,
    missing: usize,
}

/// What a reply says about the server.
pub(super) enum Sign {
    None,
    ScriptsLost,
    Demoted(Error),
    Trouble,
}

/// Splits a round into groups that can each be one [`Flight`].
pub(super) fn batches(mut round: Vec<Request>) -> Vec<Vec<Request>> {
    let together =
        |a: &Request, b: &Request| a.company == Company::Shared && a.batch() == b.batch();
    if round.chunk_by(together).count() == 1 {
        return vec![round];
    }
    round.sort_by_cached_key(Request::batch);
    let sizes: Vec<_> = round.chunk_by(together).map(<[_]>::len).collect();
    let mut rest = round.into_iter();
    sizes
        .into_iter()
        .map(|size| rest.by_ref().take(size).collect())
        .collect()
}

impl Flight {
    /// Appends the batch's commands to `out`. `known` has the scripts that the server should hold.
    pub(super) fn send(
        requests: Vec<Request>,
        known: &mut HashSet<Needs>,
        out: &mut Vec<u8>,
    ) -> Self {
        let weight = requests.iter().map(Request::weight).sum();
        let mut call = ScriptCall::with_capacity(requests.len());
        let mut commands = 0;
        let positions = charges::pack(requests.iter().filter_map(charge_list), &mut call);
        for request in &requests {
            if request.company == Company::Asking {
                cmd("ASKING").write_packed_command(out);
                commands += 1;
            }
            match &request.work {
                Work::Charges(_) => {}
                Work::List(list) => list.add_to(&mut call),
                Work::Reads(pipeline) => {
                    out.extend(pipeline.get_packed_pipeline());
                    commands += pipeline.len();
                }
            }
        }
        if !call.keys.is_empty() {
            script_command(&call, known).write_packed_command(out);
            commands += 1;
        }
        Self {
            weight,
            requests,
            ends_round: false,
            positions,
            earlier: Vec::new(),
            missing: commands,
        }
    }

    /// Takes the next reply. If it was the last, answers the callers.
    pub(super) fn receive(&mut self, reply: Value, connection: &Connection) -> Option<Sign> {
        self.missing -= 1;
        if self.missing > 0 {
            self.earlier.push(reply);
            return None;
        }
        let server = &connection.address;
        if let [
            request @ Request {
                work: Work::Reads(_),
                ..
            },
        ] = &mut self.requests[..]
        {
            let mut replies = std::mem::take(&mut self.earlier);
            replies.push(reply);
            let (server, run_id) = (server.clone(), connection.run_id.clone());
            request.answer(Answer::Reads {
                server,
                run_id,
                replies,
            });
            return Some(Sign::None);
        }

        let shared = self.requests.len() > 1;
        let rejection = match reply {
            Value::BulkString(packed) if packed.is_empty() && !self.positions.is_empty() => {
                Rejection::Retry(Retry::AsList)
            }
            Value::BulkString(packed) => match self.deliver(&packed) {
                Ok(()) => return Some(Sign::None),
                Err(error) => Rejection::OutcomeUnknown(error),
            },
            Value::ServerError(error) => Rejection::of(&error, server, shared),
            _ => Rejection::OutcomeUnknown(unexpected_reply()),
        };
        Some(self.reject(rejection))
    }

    fn deliver(&mut self, packed: &[u8]) -> Result<()> {
        if self.positions.is_empty() {
            let mut replies = replies::split(packed, self.requests.len());
            for request in &mut self.requests {
                let reply = replies.next().ok_or_else(unexpected_reply)?;
                request.answer(match reply.was_put_off() {
                    true => Answer::Retry(Retry::Alone),
                    false => Answer::List(reply),
                });
            }
            return Ok(());
        }
        let mut replay =
            charges::Replay::new(packed, &self.positions).ok_or_else(unexpected_reply)?;
        for request in &mut self.requests {
            let verdicts = charge_list(request).and_then(|list| replay.next(list));
            request.answer(Answer::Charged(
                replay.now,
                verdicts.ok_or_else(unexpected_reply)?,
            ));
        }
        Ok(())
    }

    fn reject(&mut self, rejection: Rejection) -> Sign {
        for request in &mut self.requests {
            match &rejection {
                Rejection::Retry(retry) => request.answer(Answer::Retry(retry.clone())),
                Rejection::NoScript => request.answer(Answer::Retry(Retry::Unchanged)),
                Rejection::Demoted(error) | Rejection::NotApplied(error) => request.fail(error),
                Rejection::OutcomeUnknown(error) => request.fail_after_sending(error),
            }
        }
        match rejection {
            Rejection::Retry(_) => Sign::None,
            Rejection::NoScript => Sign::ScriptsLost,
            Rejection::Demoted(error) => Sign::Demoted(error),
            Rejection::NotApplied(_) | Rejection::OutcomeUnknown(_) => Sign::Trouble,
        }
    }
}

fn charge_list(request: &Request) -> Option<&charges::ChargeList> {
    match &request.work {
        Work::Charges(list) => Some(list),
        _ => None,
    }
}

/// The first use of a script on a connection sends its source, so that it too is one round trip.
fn script_command(call: &ScriptCall<'_>, known: &mut HashSet<Needs>) -> Cmd {
    let script = call.needs.script();
    let key_bytes: usize = call.keys.iter().map(|key| key.len()).sum();
    let mut command = Cmd::with_capacity(call.keys.len() + 4, key_bytes + call.input.len() + 64);
    match known.insert(call.needs) {
        true => command.arg("EVAL").arg(&script.source),
        false => command.arg("EVALSHA").arg(&script.digest),
    };
    command
        .arg(call.keys.len())
        .arg(&call.keys)
        .arg(&call.input);
    command
}
