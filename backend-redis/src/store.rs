//! The store: it routes a list to a link, and sends it again only on proof that it did not run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use counterstore_core::driver::unexpected_reply;
use counterstore_core::{CounterStore, List, Outcome, Outcomes, Page, Reply, Result, async_trait};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use crate::address::Address;
use crate::cluster::{Cluster, slot_of_list};
use crate::connection::Dialer;
use crate::link::{Answer, Company, Link, Request, Retry, Work};
use crate::settings::{Deployment, Settings};
use crate::wire::charges::ChargeList;
use crate::wire::lists::PackedList;
use crate::{RedisBuilder, scan, sentinel, unavailable, url};

/// A list that has been turned away this often pauses before each further try.
const PROMPT_RETRIES: usize = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// A [`CounterStore`] on Redis or Valkey. Share one between tasks, so that their calls are batched.
pub struct RedisStore {
    dialer: Arc<Dialer>,
    pub(crate) servers: Servers,
}

pub(crate) enum Servers {
    One(Link),
    Cluster(Cluster),
}

impl RedisStore {
    /// Reads a URL, and connects to nothing yet.
    ///
    /// ```text
    /// redis://[[user]:password@]host[:port][/db]
    /// redis+unix://[[user]:password@]/path/to/socket
    /// redis+sentinel://[[user]:password@]host[:port],.../primary-name[/db]
    /// redis+cluster://[[user]:password@]host[:port],...
    /// ```
    ///
    /// `rediss`, `rediss+sentinel` and `rediss+cluster` use TLS. Options follow a `?`, and are
    /// named like the setters of [`RedisBuilder`].
    pub fn builder(url: &str) -> Result<RedisBuilder> {
        url::parse(url).map(RedisBuilder)
    }

    pub(crate) async fn connect(settings: Settings) -> Result<Self> {
        let dialer = Arc::new(Dialer::new(settings)?);
        let servers = match &dialer.settings.deployment {
            Deployment::Standalone(address) => {
                let connection = Some(dialer.primary(address).await?);
                Servers::One(Link::fixed(
                    dialer.clone(),
                    address.clone(),
                    connection,
                    Arc::default(),
                ))
            }
            Deployment::Sentinel { sentinels, service } => {
                Servers::One(sentinel::connect(&dialer, sentinels, service).await?)
            }
            Deployment::Cluster(seeds) => Servers::Cluster(Cluster::connect(&dialer, seeds).await?),
        };
        Ok(Self { dialer, servers })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.dialer.settings
    }

    /// Queues `work` for `node`, or else for the owner of `slot`.
    pub(crate) fn submit(
        &self,
        work: Work,
        slot: u16,
        node: Option<&Address>,
        company: Company,
        deadline: Instant,
    ) -> oneshot::Receiver<Answer> {
        let (request, answer) = Request::new(work, slot, company, deadline);
        match (&self.servers, node) {
            (Servers::One(link), _) => link.submit(request),
            (Servers::Cluster(cluster), None) => cluster.submit(slot, request),
            (Servers::Cluster(cluster), Some(node)) => cluster.submit_to(node, request),
        }
        answer
    }
}

/// How the next try of a list differs from the first.
#[derive(Default)]
struct Detour {
    tries: usize,
    alone: bool,
    as_list: bool,
    importer: Option<Address>,
}

impl Detour {
    fn work(&self, list: List<'_>, prefix: &str) -> Result<Work> {
        match ChargeList::of(list, prefix) {
            Some(charges) if !self.as_list => Ok(Work::Charges(charges)),
            _ => PackedList::new(list, prefix).map(Work::List),
        }
    }

    fn company(&self) -> Company {
        match (&self.importer, self.alone) {
            (Some(_), _) => Company::Asking,
            (None, true) => Company::Alone,
            (None, false) => Company::Shared,
        }
    }

    async fn follow(
        &mut self,
        retry: Retry,
        servers: &Servers,
        slot: u16,
        deadline: Instant,
    ) -> Result<()> {
        self.tries += 1;
        let importer = self.importer.take();
        match (&retry, servers) {
            (Retry::Unchanged, _) => self.importer = importer,
            (Retry::Alone, _) => self.alone = true,
            (Retry::AsList, _) => self.as_list = true,
            (Retry::Ask(node), _) => self.importer = Some(node.clone()),
            (Retry::Moved(owner), Servers::Cluster(cluster)) => cluster.slot_moved(slot, owner),
            (Retry::Moved(_) | Retry::Later, _) => {}
        }
        if matches!(retry, Retry::Later) || self.tries > PROMPT_RETRIES {
            sleep_until(deadline.min(Instant::now() + RETRY_PAUSE)).await;
        }
        if Instant::now() < deadline {
            return Ok(());
        }
        Err(unavailable(match retry {
            Retry::Later | Retry::Ask(_) | Retry::Moved(_) => {
                format!("slot {slot} was still moving between nodes when the timeout passed")
            }
            _ => "the timeout passed before Redis took the call".to_owned(),
        }))
    }
}

#[async_trait]
impl CounterStore for RedisStore {
    async fn apply(&self, list: List<'_>) -> Result<Reply> {
        let Settings {
            prefix, timeout, ..
        } = self.settings();
        let slot = match self.servers {
            Servers::One(_) => 0,
            Servers::Cluster(_) => slot_of_list(list, prefix)?,
        };
        let deadline = Instant::now() + *timeout;
        let mut detour = Detour::default();
        loop {
            let (node, company) = (detour.importer.as_ref(), detour.company());
            let answer = self.submit(detour.work(list, prefix)?, slot, node, company, deadline);
            let retry = match answer.await {
                Ok(Answer::Charged(now, verdicts)) => {
                    let mut outcomes = Outcomes::new();
                    for &charged in &verdicts {
                        outcomes.push(Outcome::Charged(charged));
                    }
                    return Ok(Reply {
                        now,
                        outcomes,
                        replayed: false,
                    });
                }
                Ok(Answer::List(packed)) => return packed.decode(list, prefix),
                Ok(Answer::Retry(retry)) => retry,
                Ok(Answer::Failed(error)) => return Err(error),
                Ok(Answer::Reads { .. }) => return Err(unexpected_reply()),
                Err(_) => return Err(crate::runtime_gone().with_outcome_unknown()),
            };
            // Boxed, so that the rare path does not enlarge every call's future.
            Box::pin(detour.follow(retry, &self.servers, slot, deadline)).await?;
        }
    }

    async fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page> {
        let timeout = self.settings().timeout;
        let page = tokio::time::timeout(timeout, scan::page(self, prefix, cursor)).await;
        page.unwrap_or_else(|_| {
            Err(unavailable(format!(
                "Redis did not answer within {timeout:?}"
            )))
        })
    }

    async fn close(&self) -> Result<()> {
        match &self.servers {
            Servers::One(link) => link.close().await,
            Servers::Cluster(cluster) => cluster.close().await,
        }
        Ok(())
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("deployment", &self.settings().deployment)
            .field("prefix", &self.settings().prefix)
            .finish_non_exhaustive()
    }
}
