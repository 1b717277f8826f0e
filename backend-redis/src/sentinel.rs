//! Finding the primary through Sentinel, and following it.
//!
//! After a failover the old primary goes on acknowledging writes for seconds, and all are lost.
//! So the client does not wait for an error: it listens to every sentinel that the URL names.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::{Error, Result};
use redis::cmd;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::address::Address;
use crate::connection::{Connection, Dialer};
use crate::link::Link;
use crate::{invalid, unavailable};

/// How often a sentinel is asked without an event, which also shows that it still answers.
const ASK_EVERY: Duration = Duration::from_secs(1);
const REDIAL_AFTER: Duration = Duration::from_millis(250);

/// What one sentinel believes. Each failover raises the epoch.
struct View {
    epoch: u64,
    primary: Address,
}

/// Every sentinel's latest word. Dropping it stops the tasks that listen.
struct Watch {
    views: HashMap<usize, Result<View>>,
    reports: mpsc::Receiver<(usize, Result<View>)>,
    listeners: JoinSet<()>,
}

pub(crate) async fn connect(
    dialer: &Arc<Dialer>,
    sentinels: &[Address],
    service: &str,
) -> Result<Link> {
    let mut watch = Watch::start(dialer, sentinels, service);
    let mut failed: Option<(Address, Error)> = None;
    // The first sentinel to answer may be out of date, so a failure waits for the others.
    let connection = loop {
        let cause = watch.hear().await;
        let tried = failed.as_ref().map(|(address, _)| address);
        if let Some(primary) = watch
            .primary(tried)
            .filter(|&primary| Some(primary) != tried)
            .cloned()
        {
            match dialer.primary(&primary).await {
                Ok(connection) => break connection,
                Err(error) => failed = Some((primary, error)),
            }
        }
        if watch.views.len() == watch.listeners.len()
            && let Some(error) = failed.take().map(|(_, error)| error).or(cause)
        {
            return Err(error);
        }
    };

    let (publisher, address) = watch::channel(connection.address.clone());
    tokio::spawn(async move {
        tokio::select! {
            () = publisher.closed() => {}
            never = watch.follow(&publisher) => match never {},
        }
    });
    Ok(Link::start(
        dialer.clone(),
        address,
        Some(connection),
        Arc::default(),
    ))
}

impl Watch {
    fn start(dialer: &Arc<Dialer>, sentinels: &[Address], service: &str) -> Self {
        let (reporter, reports) = mpsc::channel(sentinels.len());
        let listeners = sentinels.iter().enumerate().map(|(index, sentinel)| {
            let listener = Listener {
                dialer: dialer.clone(),
                sentinel: sentinel.clone(),
                service: service.to_owned(),
                index,
                reporter: reporter.clone(),
            };
            listener.run()
        });
        Self {
            views: HashMap::new(),
            reports,
            listeners: listeners.collect(),
        }
    }

    /// Waits for one sentinel's word, and returns it if it is an error.
    async fn hear(&mut self) -> Option<Error> {
        let Some((index, view)) = self.reports.recv().await else {
            return std::future::pending().await;
        };
        let error = view.as_ref().err().cloned();
        self.views.insert(index, view);
        error
    }

    /// The primary of the latest epoch among the sentinels that answer. A tie goes to `current`.
    fn primary(&self, current: Option<&Address>) -> Option<&Address> {
        let views = self.views.values().flatten();
        let newest = views.max_by_key(|view| (view.epoch, Some(&view.primary) == current))?;
        Some(&newest.primary)
    }

    async fn follow(&mut self, publisher: &watch::Sender<Address>) -> Infallible {
        loop {
            self.hear().await;
            let current = publisher.borrow().clone();
            if let Some(primary) = self
                .primary(Some(&current))
                .filter(|&primary| *primary != current)
            {
                tracing::info!(%primary, "the Redis primary has moved");
                publisher.send_replace(primary.clone());
            }
        }
    }
}

struct Listener {
    dialer: Arc<Dialer>,
    sentinel: Address,
    service: String,
    index: usize,
    reporter: mpsc::Sender<(usize, Result<View>)>,
}

impl Listener {
    async fn run(self) {
        loop {
            let Err(error) = self.listen().await;
            self.report(Err(error)).await;
            sleep(REDIAL_AFTER).await;
        }
    }

    async fn report(&self, view: Result<View>) {
        // It fails only when this task is about to be stopped.
        let _ = self.reporter.send((self.index, view)).await;
    }

    async fn listen(&self) -> Result<Infallible> {
        let (dialer, sentinel) = (&self.dialer, &self.sentinel);
        let login = &dialer.settings.sentinel_credentials;
        let opening = async { tokio::try_join!(dialer.open(sentinel, login), self.subscribe()) };
        let (mut questions, mut events) = dialer.patiently(sentinel, opening).await?;
        loop {
            let view = dialer.patiently(sentinel, self.ask(&mut questions)).await?;
            self.report(Ok(view)).await;
            if let Ok(event) = timeout(ASK_EVERY, events.next_reply()).await {
                event?;
            }
        }
    }

    async fn subscribe(&self) -> Result<Connection> {
        let login = &self.dialer.settings.sentinel_credentials;
        let mut events = self.dialer.open(&self.sentinel, login).await?;
        // The sentinel that leads a failover announces the switch only once it has finished.
        let channels = ["+switch-master", "+promoted-slave"];
        let () = events.query(cmd("SUBSCRIBE").arg(&channels)).await?;
        Ok(events)
    }

    async fn ask(&self, connection: &mut Connection) -> Result<View> {
        let Self {
            sentinel, service, ..
        } = self;
        let mut epoch_before = None;
        // The epoch and the address take a command each, and must belong together.
        loop {
            let primary: Option<(String, u16)> = connection
                .query(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service))
                .await?;
            let (host, port) = primary.ok_or_else(|| {
                invalid(format!(
                    "the sentinel at {sentinel} knows no primary named {service:?}"
                ))
            })?;
            let state: HashMap<String, String> = connection
                .query(cmd("SENTINEL").arg("MASTER").arg(service))
                .await?;
            let epoch = state
                .get("config-epoch")
                .and_then(|epoch| epoch.parse().ok());
            let epoch = epoch
                .ok_or_else(|| unavailable(format!("the sentinel at {sentinel} gave no epoch")))?;
            if epoch_before.replace(epoch) == Some(epoch) {
                return Ok(View {
                    epoch,
                    primary: sentinel.neighbour(&host, port),
                });
            }
        }
    }
}
