//! Requests that have been sent: how they go out together, and how one reply answers them all.

use std::collections::HashSet;

use counterstore_core::Error;
use counterstore_core::driver::unexpected_reply;
use redis::{Value, cmd};

use super::rejection::Rejection;
use super::{Answer, Company, Request, Retry, Work};
use crate::connection::Connection;
use crate::script::Script;
use crate::wire::{Batch, Replies};

/// One script call with its lists, or one request's plain commands.
pub(super) struct Flight {
    pub(super) requests: Vec<Request>,
    pub(super) weight: usize,
    pub(super) ends_round: bool,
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
        known: &mut HashSet<Script>,
        out: &mut Vec<u8>,
    ) -> Self {
        let weight = requests.iter().map(Request::weight).sum();
        let mut commands = 0;
        for request in &requests {
            if request.company == Company::Asking {
                cmd("ASKING").write_packed_command(out);
                commands += 1;
            }
            if let Work::Reads(pipeline) = &request.work {
                out.extend(pipeline.get_packed_pipeline());
                commands += pipeline.len();
            }
        }
        let lists: Vec<_> = requests.iter().filter_map(Request::list).collect();
        if let Some(batch) = Batch::of(&lists) {
            // The first use of a script sends its source, so that it too is one round trip.
            let knows = !known.insert(batch.script);
            batch.command(knows).write_packed_command(out);
            commands += 1;
        }
        Self {
            weight,
            requests,
            ends_round: false,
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
            Value::ServerError(error) => Rejection::of(&error, server, shared),
            reply => match self.deliver(reply) {
                Some(()) => return Some(Sign::None),
                None => Rejection::OutcomeUnknown(unexpected_reply()),
            },
        };
        Some(self.reject(rejection))
    }

    /// `None` means a malformed reply.
    fn deliver(&mut self, reply: Value) -> Option<()> {
        let mut replies = Replies::new(reply)?;
        let mut requests = &mut self.requests[..];
        while let Some(request) = requests.split_off_first_mut() {
            let Work::List(list) = &mut request.work else {
                return None;
            };
            let reply = replies.next(list, requests.first().and_then(Request::list))?;
            request.answer(match reply.was_put_off() {
                true => Answer::Retry(Retry::Alone),
                false => Answer::List(reply),
            });
        }
        Some(())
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
