//! The requests that wait to be sent.

use std::collections::VecDeque;

use counterstore_core::Error;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Company, Request};
use crate::errors::unavailable;

const MAX_WAITING: usize = 65_536;
/// As much [weight](Request::weight) as 1 GiB of values has.
const MAX_WAITING_WEIGHT: usize = 1 << 18;

/// The most [weight](Request::weight) sent at a time, unless one list has more. It bounds how long
/// a script holds the server, and lets the client prepare one round while the server runs another.
///
/// A script unpacks up to 20 items for each operation, and Lua fails at some 8,000.
pub(super) const ROUND_WEIGHT: usize = 256;

#[derive(Default)]
pub(super) struct Inbox {
    queue: Mutex<Queue>,
    /// Wakes the task when there is something new for it to do.
    pub(super) changed: Notify,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: VecDeque<Request>,
    weight: usize,
    /// The weight at which the task stops [gathering](Inbox::gather).
    enough: usize,
    /// While set, requests fail with it at once.
    outage: Option<Error>,
    pub(super) closed: bool,
    /// No later than the deadline of any request, waiting or sent.
    pub(super) alarm: Option<Instant>,
}

impl Inbox {
    pub(super) fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock()
    }

    pub(super) fn push(&self, mut request: Request) {
        let mut queue = self.lock();
        if let Some(error) = queue.refusal() {
            drop(queue);
            return request.fail(&error);
        }
        let is_soonest = queue.alarm.is_none_or(|alarm| request.deadline < alarm);
        if is_soonest {
            queue.alarm = Some(request.deadline);
        }
        let before = queue.weight;
        queue.weight += request.weight();
        queue.waiting.push_back(request);
        let reaches = |mark| before < mark && mark <= queue.weight;
        let fills_a_round = reaches(queue.enough) || reaches(ROUND_WEIGHT);
        drop(queue);
        if before == 0 || fills_a_round || is_soonest {
            self.changed.notify_one();
        }
    }

    /// Lets the callers that are ready to run add their requests, until those weigh `enough`.
    /// One reply wakes many, and the first of them would otherwise get a round to itself.
    pub(super) async fn gather(&self, enough: usize) {
        let mut seen = 0;
        loop {
            let weight = {
                let mut queue = self.lock();
                queue.enough = enough;
                queue.weight
            };
            if weight <= seen || weight >= enough {
                return;
            }
            tokio::select! {
                biased;
                () = tokio::task::yield_now() => seen = weight,
                () = self.changed.notified() => {}
            }
        }
    }

    pub(super) fn close(&self) {
        self.lock().closed = true;
        self.changed.notify_one();
    }

    /// Fails every waiting request, and new ones until [`end_outage`](Self::end_outage).
    /// Says whether the outage is new.
    pub(super) fn begin_outage(&self, error: &Error) -> bool {
        let mut queue = self.lock();
        let is_new = queue.outage.replace(error.clone()).is_none();
        queue.weight = 0;
        let waiting = std::mem::take(&mut queue.waiting);
        drop(queue);
        waiting
            .into_iter()
            .for_each(|mut request| request.fail(error));
        is_new
    }

    /// Says whether there was one.
    pub(super) fn end_outage(&self) -> bool {
        self.lock().outage.take().is_some()
    }
}

impl Queue {
    fn refusal(&self) -> Option<Error> {
        if self.closed {
            Some(unavailable("the store is closed"))
        } else if self.waiting.len() >= MAX_WAITING || self.weight >= MAX_WAITING_WEIGHT {
            Some(unavailable(format!(
                "{} calls are already waiting for Redis",
                self.waiting.len()
            )))
        } else {
            self.outage.clone()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn has_full_round(&self) -> bool {
        self.weight >= ROUND_WEIGHT
    }

    pub(super) fn next_needs_quiet(&self) -> bool {
        (self.waiting.front()).is_some_and(|request| request.company == Company::Quiet)
    }

    /// The oldest requests, up to one round's weight.
    pub(super) fn take_round(&mut self) -> Vec<Request> {
        let (mut count, mut weight) = (0, 0);
        let starts_quiet = self.next_needs_quiet();
        for request in &self.waiting {
            let stays_apart = starts_quiet || request.company == Company::Quiet;
            if count > 0 && (stays_apart || weight + request.weight() > ROUND_WEIGHT) {
                break;
            }
            count += 1;
            weight += request.weight();
        }
        self.weight -= weight;
        self.waiting.drain(..count).collect()
    }

    /// Fails the requests that are due, says whether there were any, and sets the alarm for the
    /// rest or for `also`, whichever is first.
    pub(super) fn expire(&mut self, now: Instant, error: &Error, also: Option<Instant>) -> bool {
        let count = self.waiting.len();
        self.waiting.retain_mut(|request| {
            if request.deadline <= now {
                request.fail(error);
                self.weight -= request.weight();
            }
            request.deadline > now
        });
        self.alarm = self
            .waiting
            .iter()
            .map(|request| request.deadline)
            .chain(also)
            .min();
        self.waiting.len() < count
    }
}
