//! What a caller hands to a link, and what it gets back.

use counterstore_core::Error;
use redis::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::address::Address;
use crate::wire::{PackedList, PackedReply};

pub(crate) enum Work {
    List(PackedList),
    /// Plain commands, of which there is at least one and none changes a key.
    Reads(redis::Pipeline),
}

/// Whether a list may share a script call with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Company {
    Shared,
    Alone,
    /// Alone and after `ASKING`, for a node that is importing the slot.
    Asking,
    /// A round of its own, once every earlier reply has come. Redis 8 leaves a failed `AUTH`
    /// unanswered while it has other replies to send, and each later reply would then go to the
    /// wrong caller.
    Quiet,
}

pub(crate) enum Answer {
    List(PackedReply),
    Reads {
        server: Address,
        run_id: String,
        replies: Vec<Value>,
    },
    Retry(Retry),
    Failed(Error),
}

/// A reply that proves that nothing was applied, and how to send the list again.
#[derive(Clone, Debug)]
pub(crate) enum Retry {
    Unchanged,
    /// The batch had no room for it, or was refused for what may be another list's fault.
    Alone,
    /// The server wants a script's keys in one slot.
    BySlot,
    /// The list's keys are split between two nodes for now.
    Later,
    Moved(Address),
    Ask(Address),
}

pub(crate) struct Request {
    pub(super) work: Work,
    pub(super) slot: u16,
    pub(super) company: Company,
    pub(super) deadline: Instant,
    caller: Option<oneshot::Sender<Answer>>,
}

impl Request {
    pub(crate) fn new(
        work: Work,
        slot: u16,
        company: Company,
        deadline: Instant,
    ) -> (Self, oneshot::Receiver<Answer>) {
        let (caller, answer) = oneshot::channel();
        (
            Self {
                work,
                slot,
                company,
                deadline,
                caller: Some(caller),
            },
            answer,
        )
    }

    /// Only the first answer counts: a reply may still come after the deadline.
    pub(super) fn answer(&mut self, answer: Answer) {
        if let Some(caller) = self.caller.take() {
            // The caller may have stopped waiting.
            let _ = caller.send(answer);
        }
    }

    pub(crate) fn fail(&mut self, error: &Error) {
        self.answer(Answer::Failed(error.clone()));
    }

    /// Fails a request that the server may have run.
    pub(super) fn fail_after_sending(&mut self, error: &Error) {
        match self.list().is_some_and(|list| list.writes) {
            true => self.fail(&error.clone().with_outcome_unknown()),
            false => self.fail(error),
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.caller
            .as_ref()
            .is_some_and(|caller| !caller.is_closed())
    }

    /// Requests with equal values can go in one script call, if they are `Shared`.
    pub(super) fn batch(&self) -> (u16, Company) {
        (self.slot, self.company)
    }

    pub(super) fn list(&self) -> Option<&PackedList> {
        match &self.work {
            Work::List(list) => Some(list),
            Work::Reads(_) => None,
        }
    }

    /// The request's share of a round: one for each operation, and more for large values.
    pub(super) fn weight(&self) -> usize {
        self.list()
            .map_or(1, |list| usize::from(list.ops) + list.size() / 4096)
    }
}
