//! The task that owns the connections and hands them their work.

use std::collections::VecDeque;
use std::iter;
use std::time::Duration;

use counterstore_core::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::batch;
use crate::chore::Chore;
use crate::link::Link;
use crate::pool::Pool;
use crate::queue::{Batch, KeyHashes, MAX_BATCH_KEYS, Queue};
use crate::request::Request;

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// How long after a crowd's transaction starts the next may wait [to fill](Queue::is_filling).
const LINGER: Duration = Duration::from_millis(5);

/// Fewer calls in a batch are no sign that more are about to come.
const SMALLEST_CROWD: usize = 16;

#[expect(clippy::large_enum_variant, reason = "nearly all are the large one")]
pub(crate) enum Message {
    Apply(Request),
    Chore(Chore),
    Close,
}

enum Job {
    Batch(Batch),
    Chore(Chore),
}

struct Finished {
    link: Link,
    keys: KeyHashes,
    unfinished: Vec<Request>,
}

impl Job {
    async fn run(self, mut link: Link) -> Finished {
        let (keys, unfinished) = match self {
            Self::Batch(batch) => (batch.keys, batch::run(&mut link, batch.requests).await),
            Self::Chore(chore) => {
                chore.run(&mut link).await;
                Default::default()
            }
        };
        Finished {
            link,
            keys,
            unfinished,
        }
    }
}

/// Sweeping starts with the first write, so that a program which only reads changes nothing.
enum Sweeper {
    Unneeded,
    Sweeping(oneshot::Receiver<Result<bool>>),
    RestingUntil(Instant),
}

impl Sweeper {
    /// Waits until the next step is due. It is safe to cancel.
    async fn due(&mut self) {
        if let Self::Sweeping(step) = self {
            match step.await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) => tracing::warn!(%error, "could not remove expired keys"),
                _ => {}
            }
            *self = Self::RestingUntil(Instant::now() + SWEEP_INTERVAL);
        }
        match self {
            Self::RestingUntil(instant) => sleep_until(*instant).await,
            _ => std::future::pending().await,
        }
    }
}

pub(crate) struct Dispatcher {
    pool: Pool,
    queue: Queue,
    chores: VecDeque<Chore>,
    is_chores_turn: bool,
    sweeper: Sweeper,
}

impl Dispatcher {
    pub(crate) fn new(pool: Pool) -> Self {
        Self {
            pool,
            queue: Queue::default(),
            chores: VecDeque::new(),
            is_chores_turn: false,
            sweeper: Sweeper::Unneeded,
        }
    }

    /// Runs until the store is closed or dropped, and all that it had accepted is answered.
    pub(crate) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        let mut running = FuturesUnordered::new();
        let mut messages = Vec::new();
        let (mut is_open, mut is_lingering, mut linger_until) = (true, false, Instant::now());
        while is_open || !running.is_empty() || self.has_work() {
            tokio::select! {
                Some(finished) = running.next() => self.finish(finished),
                count = inbox.recv_many(&mut messages, usize::MAX), if is_open => {
                    is_open = count > 0;
                }
                // A failure is kept by the pool, for the calls that wait.
                _ = self.pool.grown() => {}
                () = self.sweeper.due(), if is_open => self.sweep(),
                () = sleep_until(linger_until), if is_lingering => {}
            }
            if self.pool.has_idle() && !messages.is_empty() {
                gather(&mut inbox, &mut messages).await;
            }
            messages.extend(iter::from_fn(|| inbox.try_recv().ok()));
            for message in messages.drain(..) {
                match message {
                    Message::Apply(request) => self.queue.push(request),
                    Message::Chore(chore) => self.chores.push_back(chore),
                    Message::Close => inbox.close(),
                }
            }
            loop {
                is_lingering = self.queue.is_filling() && Instant::now() < linger_until;
                if is_lingering || !self.pool.has_idle() {
                    break;
                }
                let Some(job) = self.next_job() else { break };
                if matches!(&job, Job::Batch(batch) if batch.requests.len() >= SMALLEST_CROWD) {
                    linger_until = Instant::now() + LINGER;
                }
                running.extend(self.pool.lend().map(|link| job.run(link)));
            }
            if !self.pool.has_idle() {
                self.find_a_connection();
            }
        }
    }

    fn has_work(&self) -> bool {
        self.queue.may_have_work() || !self.chores.is_empty()
    }

    /// Batches and chores take turns, so that neither starves the other.
    fn next_job(&mut self) -> Option<Job> {
        self.chores.retain(|chore| !chore.is_abandoned());
        let job = match self.is_chores_turn && !self.chores.is_empty() {
            true => None,
            false => self.queue.next_batch().map(Job::Batch),
        };
        self.is_chores_turn = job.is_some();
        job.or_else(|| self.chores.pop_front().map(Job::Chore))
    }

    fn find_a_connection(&mut self) {
        if self.has_work()
            && let Err(error) = self.pool.grow()
        {
            let fail = |request: Request| request.answer(Err(error.clone()));
            self.queue.drain().for_each(fail);
            let fail = |chore: Chore| chore.fail(error.clone());
            self.chores.drain(..).for_each(fail);
        }
    }

    fn finish(&mut self, finished: Finished) {
        if finished.link.has_tried_to_write() && matches!(self.sweeper, Sweeper::Unneeded) {
            self.sweep();
        }
        self.queue.finish(&finished.keys, finished.unfinished);
        self.pool.take_back(finished.link);
    }

    fn sweep(&mut self) {
        let (reply, step) = oneshot::channel();
        self.chores.push_back(Chore::Sweep(reply));
        self.sweeper = Sweeper::Sweeping(step);
    }
}

/// Lets the callers that are ready to run join the first one, who would otherwise have a
/// transaction to itself. It waits for nobody.
async fn gather(inbox: &mut mpsc::UnboundedReceiver<Message>, messages: &mut Vec<Message>) {
    let mut gathered = 0;
    while gathered < messages.len() && messages.len() < MAX_BATCH_KEYS {
        gathered = messages.len();
        tokio::task::yield_now().await;
        messages.extend(iter::from_fn(|| inbox.try_recv().ok()));
    }
}
