//! The line to one primary: a queue, and a task that sends from it and keeps a connection up.
//!
//! The task owns every deadline. It alone knows whether a request has left, so it alone can tell
//! "not applied" from "outcome unknown", and a call needs no timer of its own.

mod flight;
mod inbox;
mod rejection;
mod request;
mod task;
mod traffic;

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use crate::address::Address;
use crate::connection::{Connection, Dialer};
use inbox::Inbox;
pub(crate) use request::{Answer, Company, Request, Retry, Work};

/// Dropping the link closes it.
pub(crate) struct Link {
    inbox: Arc<Inbox>,
    /// Its sender is dropped when the task ends.
    running: watch::Receiver<()>,
}

impl Link {
    /// Starts a link that follows `address`, on `connection` if one is open already.
    /// `trouble` hears of every sign that the server may no longer be the right one.
    pub(crate) fn start(
        dialer: Arc<Dialer>,
        address: watch::Receiver<Address>,
        connection: Option<Connection>,
        trouble: Arc<Notify>,
    ) -> Self {
        let inbox = Arc::new(Inbox::default());
        let (alive, running) = watch::channel(());
        let task = task::Task::new(dialer, address, inbox.clone(), trouble, alive);
        tokio::spawn(task.run(connection));
        Self { inbox, running }
    }

    /// Starts a link to a server that never moves.
    pub(crate) fn fixed(
        dialer: Arc<Dialer>,
        address: Address,
        connection: Option<Connection>,
        trouble: Arc<Notify>,
    ) -> Self {
        Self::start(dialer, watch::channel(address).1, connection, trouble)
    }

    /// Queues the request, or answers it at once if it cannot be sent.
    pub(crate) fn submit(&self, request: Request) {
        self.inbox.push(request);
    }

    /// Takes no more requests. The future ends when those taken are answered.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.inbox.close();
        let mut running = self.running.clone();
        async move { while running.changed().await.is_ok() {} }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.inbox.close();
    }
}
