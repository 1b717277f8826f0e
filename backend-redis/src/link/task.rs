//! The task behind a link: it serves one connection until that fails, then gets another.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::{Error, ErrorKind, Result};
use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::cmd;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, Sleep, sleep_until};

use super::inbox::Inbox;
use super::renewal::keep_logged_in;
use super::traffic::Traffic;
use crate::address::Address;
use crate::backoff::Backoff;
use crate::connection::Connection;
use crate::dialer::Dialer;
use crate::errors::{no_answer, runtime_gone, unavailable};

/// With this many rounds unanswered, requests wait and so form larger batches. There is no timer.
const EAGER_ROUNDS: usize = 2;
/// Full rounds have nothing to wait for, and go until this many are unanswered.
const MAX_ROUNDS: usize = 8;

/// The least time from one attempt to connect to the next.
const REDIAL_AFTER: Duration = Duration::from_millis(100);
/// An attempt that hangs gets a rival after this long, in case the server is back.
const RIVAL_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Task {
    dialer: Arc<Dialer>,
    address: watch::Receiver<Result<Address>>,
    inbox: Arc<Inbox>,
    trouble: Arc<Notify>,
    alarm: Alarm,
    next_dial: Instant,
    /// Whether the latest connection was given up because the server stopped answering.
    has_stalled: bool,
    _alive: watch::Sender<()>,
}

impl Task {
    pub(super) fn new(
        dialer: Arc<Dialer>,
        address: watch::Receiver<Result<Address>>,
        inbox: Arc<Inbox>,
        trouble: Arc<Notify>,
        alive: watch::Sender<()>,
    ) -> Self {
        let next_dial = Instant::now();
        let alarm = Alarm(Box::pin(sleep_until(next_dial)));
        Self {
            dialer,
            address,
            inbox,
            trouble,
            alarm,
            next_dial,
            has_stalled: false,
            _alive: alive,
        }
    }

    pub(super) async fn run(mut self, mut connection: Option<Connection>) {
        loop {
            if connection.is_none() {
                connection = self.reconnect().await;
            }
            let Some(mut connection) = connection.take() else {
                return;
            };
            let mut traffic = Traffic::new(&mut connection, self.trouble.clone());
            let (dialer, inbox) = (self.dialer.clone(), self.inbox.clone());
            let renewing = keep_logged_in(connection.credentials.take(), &dialer.settings, &inbox);
            let served = tokio::select! {
                biased;
                served = self.serve(connection, &mut traffic) => served,
                never = renewing => match never {},
            };
            let Err(error) = served else {
                return;
            };
            tracing::debug!(cause = error.message(), "replacing a Redis connection");
            traffic
                .requests()
                .for_each(|request| request.fail_after_sending(&error));
        }
    }

    /// Returns `Ok` when the link is closed and has nothing left to do.
    async fn serve(&mut self, mut connection: Connection, traffic: &mut Traffic) -> Result<()> {
        loop {
            if traffic.is_crowded && traffic.rounds < EAGER_ROUNDS {
                self.inbox.gather(traffic.half_of_the_crowd()).await;
            }
            self.send_rounds(&mut connection, traffic);
            let (alarm, finished) = self.outlook();
            if traffic.rounds == 0 {
                if finished {
                    return Ok(());
                } else if let Some(error) = traffic.demoted.take() {
                    return Err(error);
                }
            }
            tokio::select! {
                // The alarm is last: a reply that has arrived counts, however late it is seen.
                biased;
                () = moves(&mut self.address) => {
                    // Whatever the old primary acknowledges from here on is lost.
                    let old = &connection.address;
                    return Err(unavailable(format!("Redis at {old} is no longer the primary")));
                }
                reply = connection.next_reply() => traffic.receive(reply?, &connection)?,
                () = self.inbox.changed.notified() => {}
                () = self.alarm.rings(alarm) => self.enforce_deadlines(&connection.address, traffic)?,
            }
        }
    }

    /// When to look at deadlines next, and whether the link is closed with nothing waiting.
    fn outlook(&self) -> (Option<Instant>, bool) {
        let queue = self.inbox.lock();
        (queue.alarm, queue.closed && queue.is_empty())
    }

    fn send_rounds(&self, connection: &mut Connection, traffic: &mut Traffic) {
        while traffic.rounds < MAX_ROUNDS && traffic.demoted.is_none() {
            let mut queue = self.inbox.lock();
            if queue.is_empty()
                || traffic.rounds >= EAGER_ROUNDS && !queue.has_full_round()
                || traffic.rounds > 0 && queue.next_needs_quiet()
            {
                return;
            }
            let mut round = queue.take_round();
            drop(queue);

            let now = Instant::now();
            round.retain_mut(|request| {
                if request.deadline <= now {
                    request.fail(&no_answer(
                        &connection.address,
                        self.dialer.settings.timeout,
                    ));
                }
                request.is_awaited()
            });
            if !round.is_empty() {
                traffic.send(round, connection, now);
            }
        }
    }

    /// Fails the requests that are due. An error means that the server has stalled.
    fn enforce_deadlines(&mut self, server: &Address, traffic: &mut Traffic) -> Result<()> {
        let (now, timeout) = (Instant::now(), self.dialer.settings.timeout);
        let error = no_answer(server, timeout);
        let stalled_at = traffic.silent_since + timeout / 2;
        let is_overdue = traffic.requests().any(|request| request.deadline <= now);
        if is_overdue && stalled_at <= now {
            self.has_stalled = true;
            self.begin_outage(&error);
            return Err(error);
        }
        let mut next = is_overdue.then_some(stalled_at);
        for request in traffic.requests() {
            match request.deadline <= now {
                true => request.fail_after_sending(&error),
                false => {
                    next = Some(next.map_or(request.deadline, |next| next.min(request.deadline)))
                }
            }
        }
        self.inbox.lock().expire(now, &error, next);
        Ok(())
    }

    /// Requests wait for the first attempt, so that a connection that was merely cut costs them
    /// nothing. After a failure they fail at once. Returns `None` if the link is closed meanwhile.
    async fn reconnect(&mut self) -> Option<Connection> {
        let dialer = self.dialer.clone();
        let mut backoff = Backoff::default();
        let has_stalled = std::mem::take(&mut self.has_stalled);
        let mut attempts = FuturesUnordered::new();
        loop {
            let (alarm, finished) = self.outlook();
            if finished {
                return None;
            }
            let patience = if attempts.is_empty() {
                Duration::ZERO
            } else {
                RIVAL_AFTER
            };
            tokio::select! {
                biased;
                () = moves(&mut self.address) => {
                    attempts.clear();
                    self.next_dial = Instant::now();
                }
                Some::<Result<Connection>>(attempt) = attempts.next() => match attempt {
                    Ok(connection) => {
                        if self.inbox.end_outage() {
                            tracing::info!(server = %connection.address, "Redis is back");
                        }
                        return Some(connection);
                    }
                    Err(cause) => {
                        self.next_dial = self.next_dial.max(Instant::now() + backoff.after(&cause));
                        self.begin_outage(&match cause.kind() {
                            ErrorKind::Unavailable => cause,
                            // A setting that has gone wrong since is not the caller's bad input.
                            _ => unavailable(cause.message()),
                        });
                    }
                },
                () = self.inbox.changed.notified() => {}
                () = self.alarm.rings(alarm) => {
                    let error = match &*self.address.borrow() {
                        Ok(address) => no_answer(address, dialer.settings.timeout),
                        Err(unknown) => unavailable(unknown.message()),
                    };
                    let gave_up = self.inbox.lock().expire(Instant::now(), &error, None);
                    if gave_up {
                        self.begin_outage(&error);
                    }
                }
                () = sleep_until(self.next_dial + patience) => {
                    self.next_dial = Instant::now() + REDIAL_AFTER;
                    let address = self.address.borrow_and_update().clone();
                    attempts.push(dial(&dialer, address, has_stalled));
                }
            }
        }
    }

    fn begin_outage(&self, error: &Error) {
        if self.inbox.begin_outage(error) {
            tracing::warn!(cause = error.message(), "Redis is unavailable");
        }
        self.trouble.notify_one();
    }
}

impl Drop for Task {
    /// The runtime may shut down while the store is still in use elsewhere.
    fn drop(&mut self) {
        self.inbox.begin_outage(&runtime_gone());
    }
}

/// A server that has paused its writes still greets a client. So after a stall it must also run a
/// script, or the outage would seem over, and calls would wait out their timeouts again.
async fn dial(dialer: &Dialer, address: Result<Address>, after_stall: bool) -> Result<Connection> {
    let address = address?;
    let mut connection = dialer.primary(&address).await?;
    if after_stall {
        let script = async { connection.ask(cmd("EVAL").arg("return").arg(0)).await };
        dialer.patiently(&address, script).await?;
    }
    Ok(connection)
}

/// One timer for all deadlines, which is set again only when it has to move.
struct Alarm(Pin<Box<Sleep>>);

impl Alarm {
    async fn rings(&mut self, at: Option<Instant>) {
        let Some(at) = at else {
            return pending().await;
        };
        if self.0.deadline() != at {
            self.0.as_mut().reset(at);
        }
        self.0.as_mut().await;
    }
}

async fn moves(address: &mut watch::Receiver<Result<Address>>) {
    if address.changed().await.is_err() {
        pending().await
    }
}
