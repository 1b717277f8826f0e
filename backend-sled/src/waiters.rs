//! How a caller waits for one of the store's threads, under any runtime.

use std::collections::VecDeque;

use counterstore_core::Result;
use futures_channel::oneshot;

use crate::error::closed;

/// Callers who wait for the same kind of event, oldest first.
#[derive(Default)]
pub(crate) struct Waiters<T>(VecDeque<oneshot::Sender<Result<T>>>);

impl<T: Clone> Waiters<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the oldest caller has dropped its call.
    pub(crate) fn oldest_is_gone(&self) -> bool {
        self.0.front().is_some_and(oneshot::Sender::is_canceled)
    }

    pub(crate) fn join(&mut self) -> Wait<T> {
        let (sender, receiver) = oneshot::channel();
        self.0.push_back(sender);
        Wait(receiver)
    }

    pub(crate) fn take_oldest(&mut self, count: usize) -> Self {
        Self(self.0.drain(..count.min(self.len())).collect())
    }

    pub(crate) fn take_all(&mut self) -> Self {
        self.take_oldest(self.len())
    }

    /// Wakes tasks, which may run at once, so the state must not be locked.
    pub(crate) fn answer(self, result: Result<T>) {
        let results = std::iter::repeat_n(result, self.len());
        for (waiter, result) in self.0.into_iter().zip(results) {
            // A caller that has gone needs no answer.
            let _ = waiter.send(result);
        }
    }
}

/// One caller's place among [`Waiters`]: taken with the state locked, awaited without.
pub(crate) struct Wait<T>(oneshot::Receiver<Result<T>>);

impl<T> Wait<T> {
    pub(crate) async fn answered(self) -> Result<T> {
        self.0.await.unwrap_or_else(|_| Err(closed()))
    }
}
