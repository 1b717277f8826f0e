//! Waiting requests, and which of them share the next transaction.
//!
//! Transactions that run together have no key in common, so none waits for another's lock. The
//! requests for a busy key gather here meanwhile, in order, and then cost one write between them.

use std::collections::{HashSet, VecDeque};

use foldhash::fast::RandomState;

use crate::request::Request;

/// Databases keep locks in a table of fixed size, which other programs need too.
pub(crate) const MAX_BATCH_KEYS: usize = 128;
const MAX_BATCH_BYTES: usize = 4 << 20;

pub(crate) type KeyHashes = HashSet<u64, RandomState>;

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) requests: Vec<Request>,
    pub(crate) keys: KeyHashes,
    traffic: usize,
}

impl Batch {
    /// Any one request fits in an empty batch.
    fn has_room_for(&self, request: &Request) -> bool {
        let hashes = request.key_hashes.iter();
        let new_keys = hashes.filter(|hash| !self.keys.contains(hash)).count();
        self.requests.first().is_none_or(|first| {
            self.requests.len() < first.largest_batch.min(request.largest_batch)
                && (new_keys == 0 || self.keys.len() + new_keys <= MAX_BATCH_KEYS)
                && self.traffic + request.traffic <= MAX_BATCH_BYTES
        })
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Requests that cannot start until a transaction ends. They came before all of `unseen`.
    blocked: Vec<Request>,
    unseen: VecDeque<Request>,
    running_keys: KeyHashes,
    /// Kept from later requests, or a list with many keys might never find them all free.
    blocked_keys: KeyHashes,
}

impl Queue {
    pub(crate) fn push(&mut self, request: Request) {
        self.unseen.push_back(request);
    }

    /// Whether another connection might find something to do.
    pub(crate) fn may_have_work(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Whether the next batch would be small beside those under way. Two large
    /// transactions cost a database much less than four small ones.
    pub(crate) fn is_filling(&self) -> bool {
        let crowd = self.running_keys.len().min(MAX_BATCH_KEYS);
        (1..crowd).contains(&self.unseen.len())
    }

    /// The requests that can start now. Their keys are busy until [`finish`](Self::finish).
    pub(crate) fn next_batch(&mut self) -> Option<Batch> {
        let mut batch = Batch::default();
        while let Some(request) = self.unseen.pop_front() {
            let is_busy = |key| self.running_keys.contains(key) || self.blocked_keys.contains(key);
            if request.is_abandoned() {
                continue;
            } else if request.key_hashes.iter().any(is_busy) {
                self.blocked_keys.extend(&request.key_hashes);
                self.blocked.push(request);
            } else if batch.has_room_for(&request) {
                batch.keys.extend(&request.key_hashes);
                batch.traffic += request.traffic;
                batch.requests.push(request);
            } else {
                self.unseen.push_front(request);
                break;
            }
        }
        self.running_keys.extend(&batch.keys);
        (!batch.requests.is_empty()).then_some(batch)
    }

    /// Frees a batch's keys, and puts the requests that it could not run first in line.
    pub(crate) fn finish(&mut self, keys: &KeyHashes, unfinished: Vec<Request>) {
        self.running_keys.retain(|key| !keys.contains(key));
        self.blocked_keys.clear();
        for request in unfinished.into_iter().chain(self.blocked.drain(..)).rev() {
            self.unseen.push_front(request);
        }
    }

    /// Empties the queue. Nothing is blocked while no transaction runs.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Request> {
        self.unseen.drain(..)
    }
}
