//! What a decision holds, in one allocation that its thread uses again.
//!
//! Moving a decision with all this inside it, or allocating for each, would take a third of a call
//! in memory.

use std::cell::Cell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use counterstore_core::charges::ChargeReply;
use counterstore_core::{Outcomes, Reply};

use super::Limit;
use crate::entry::Entry;
use crate::lease::Hold;
use crate::{Error, Result, UnixMillis};

#[derive(Clone, Default)]
pub(crate) struct Details {
    /// Never empty, once a user has it.
    pub(crate) limits: Vec<Limit>,
    /// Whether any of them refused.
    pub(crate) is_refused: bool,
    /// What the limits were read from.
    pub(crate) reply: ChargeReply,
    rare: Option<Box<Rare>>,
}

/// What few decisions have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rare {
    pub(crate) is_local: bool,
    pub(crate) store_failure: Option<Error>,
    pub(crate) hold: Option<Arc<Hold>>,
    /// Those of a call that was charged in several exchanges.
    pub(crate) entries: Option<Vec<Entry>>,
}

impl Details {
    #[inline]
    pub(crate) fn rare(&self) -> Option<&Rare> {
        self.rare.as_deref()
    }

    /// For a decision that no single reply of a store made.
    pub(crate) fn answer_without_outcomes(
        &mut self,
        now: UnixMillis,
        replayed: bool,
    ) -> Result<()> {
        let outcomes = Outcomes::new();
        self.reply.read(&Reply {
            now,
            outcomes,
            replayed,
        })
    }

    pub(crate) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}

thread_local! {
    static SPARE: Cell<Option<Box<Details>>> = const { Cell::new(None) };
}

/// It is `None` only once it is dropped.
#[derive(Clone)]
pub(crate) struct Reused(ManuallyDrop<Option<Box<Details>>>);

impl Reused {
    /// Its limits and reply are an earlier decision's, to be written over.
    #[inline]
    pub(crate) fn take() -> Self {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        Self(ManuallyDrop::new(Some(spare.unwrap_or_default())))
    }
}

impl Drop for Reused {
    #[inline]
    fn drop(&mut self) {
        let mut details = self.0.take();
        if details.as_ref().is_some_and(|it| it.rare.is_none()) {
            // There is no spare while the thread shuts down.
            let _ = SPARE.try_with(|spare| details = spare.replace(details.take()));
        }
        if let Some(left_over) = details {
            drop(left_over);
        }
    }
}

impl Deref for Reused {
    type Target = Details;

    #[inline]
    fn deref(&self) -> &Details {
        self.0.as_ref().expect("it is not being dropped")
    }
}

impl DerefMut for Reused {
    #[inline]
    fn deref_mut(&mut self) -> &mut Details {
        self.0.as_mut().expect("it is not being dropped")
    }
}

impl fmt::Debug for Reused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let replayed = self.reply.is_replay();
        (f.debug_struct("Details").field("limits", &self.limits))
            .field("replayed", &replayed)
            .field("rare", &self.rare)
            .finish()
    }
}
