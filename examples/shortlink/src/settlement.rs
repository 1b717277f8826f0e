//! The worker that writes spending to the database, off the request's path.
//!
//! The database is always a little behind. That is safe: the store keeps its own count of what is
//! spent, and takes the database's only when it has none.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::database::{Database, Spending};

const MAX_QUEUED: usize = 10_000;
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Worker {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Worker {
    pub(crate) fn start(database: Database) -> (Self, mpsc::Sender<Spending>) {
        let (sender, queue) = mpsc::channel(MAX_QUEUED);
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(settle(database, queue, stopped));
        (Self { stop, task }, sender)
    }

    /// Settles what is still queued, and ends.
    pub(crate) async fn finish(self) -> Result<()> {
        drop(self.stop);
        self.task.await?
    }
}

async fn settle(
    database: Database,
    mut queue: mpsc::Receiver<Spending>,
    mut stop: oneshot::Receiver<()>,
) -> Result<()> {
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            1.. = queue.recv_many(&mut batch, MAX_QUEUED), if batch.is_empty() => {}
            () = tokio::time::sleep(RETRY_AFTER), if !batch.is_empty() => {}
            _ = &mut stop => break,
        }
        match database.settle(batch.clone()).await {
            Ok(()) => batch.clear(),
            Err(error) => {
                tracing::warn!(%error, "spending was not settled, and will be tried again")
            }
        }
    }
    queue.close();
    queue.recv_many(&mut batch, MAX_QUEUED).await;
    let count = batch.len();
    database
        .settle(batch)
        .await
        .with_context(|| format!("{count} links were left unsettled"))
}
