//! The trait.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use async_trait::async_trait;

use crate::charges::{Answer, ChargeReply, Charges, Spelled};
use crate::driver::{Fault, unexpected_reply};
use crate::{Counter, Decrement, Expiry, List, Op, Outcome, Record, Reply, Result, Value};

/// A store of expiring counters, values, hashes and meters.
///
/// A driver implements [`apply`](Self::apply) and [`scan`](Self::scan); the other methods are
/// built on those two. For all of them:
///
/// - Each call takes effect at one instant between its start and its end, on the store's clock.
/// - A key is live while `now < deadline`. From then on it is absent for every purpose.
/// - A refusal or an error writes nothing, unless the error says that its
///   [outcome is unknown](crate::Error::outcome_unknown). Such a write is never sent again.
/// - A call whose future is dropped is applied wholly or not at all.
/// - A live key is never forgotten silently: a store with no room fails with
///   [`Full`](crate::ErrorKind::Full).
#[async_trait]
pub trait CounterStore: Debug + Send + Sync + 'static {
    /// Applies a list of operations at one instant, all or nothing.
    ///
    /// On Redis Cluster the keys must share a `{tag}`, or the list fails before any write.
    async fn apply(&self, list: List<'_>) -> Result<Reply>;

    /// Lists some of the live keys that start with `prefix`, which is text and not a pattern.
    ///
    /// Pass `None`, then each page's [`next`](Page::next) until there is none. Every key that is
    /// live throughout appears at least once, in no stated order. A page may be empty.
    async fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page>;

    /// Does what [`apply`](Self::apply) does with the list that `charges` stand for. Every limiter,
    /// quota and guard charges through here. Only a store that is so fast that spelling out the
    /// keys would show has reason to implement it.
    fn charge<'store>(
        &'store self,
        charges: &Charges<'_>,
        reply: &mut ChargeReply,
    ) -> Answer<'store> {
        if let Some(store) = self.as_sync() {
            return Answer::Now(charges.with_list(|list| reply.read(&store.apply_sync(list)?)));
        }
        let spelled = Spelled::new(charges);
        Answer::Later(Box::pin(async move {
            self.apply(spelled.list(&spelled.ops())?).await
        }))
    }

    /// Finishes pending writes and lets go of files and connections. Later calls may fail.
    ///
    /// Dropping the store does the same, but cannot report an error.
    async fn close(&self) -> Result<()> {
        Ok(())
    }

    /// This store's synchronous side, if it never has to wait for a disk or a network.
    fn as_sync(&self) -> Option<&dyn SyncStore> {
        None
    }

    /// Whether its calls need a tokio runtime. If not, they work under any executor, and a
    /// thread may block on them.
    fn needs_tokio(&self) -> bool {
        self.as_sync().is_none()
    }

    /// Adds `by` to the counter at `key`, which starts at zero, and returns it with its deadline.
    ///
    /// No increment is lost. The expiry is set when the counter is created, or found without one,
    /// and is never extended.
    async fn incr_with_ttl(&self, key: &str, by: i64, expiry: Expiry) -> Result<Counter> {
        match apply_one(self, Op::Incr { key, by, expiry }).await? {
            Outcome::Counter(counter) => Ok(counter),
            _ => Err(unexpected_reply()),
        }
    }

    /// Stores `value` only if `key` is absent, and says whether it did.
    ///
    /// Exactly one of any concurrent callers wins. The others change neither value nor expiry.
    async fn set_nx_ex(&self, key: &str, value: &[u8], expiry: Expiry) -> Result<bool> {
        match apply_one(self, Op::SetNx { key, value, expiry }).await? {
            Outcome::Set(stored) => Ok(stored),
            _ => Err(unexpected_reply()),
        }
    }

    /// Adds `by` to one field of the hash at `key`, and returns the field's value.
    ///
    /// The hash has one expiry, set when it is created or found without one. All fields end with it.
    async fn hash_incr(&self, key: &str, field: &str, by: i64, expiry: Expiry) -> Result<i64> {
        match apply_one(
            self,
            Op::HashIncr {
                key,
                field,
                by,
                expiry,
            },
        )
        .await?
        {
            Outcome::FieldCounter(value) => Ok(value),
            _ => Err(unexpected_reply()),
        }
    }

    /// Sets one field of the hash at `key`, and says whether the field is new.
    ///
    /// The expiry works as in [`hash_incr`](Self::hash_incr).
    async fn hash_put(&self, key: &str, field: &str, value: &[u8], expiry: Expiry) -> Result<bool> {
        match apply_one(
            self,
            Op::HashPut {
                key,
                field,
                value,
                expiry,
            },
        )
        .await?
        {
            Outcome::FieldAdded(added) => Ok(added),
            _ => Err(unexpected_reply()),
        }
    }

    /// Takes `by` from the counter at `key` if it holds that much.
    ///
    /// It never goes below zero, creates a key or changes the expiry.
    async fn check_and_decrement(&self, key: &str, by: u64) -> Result<Decrement> {
        match apply_one(self, Op::Decrement { key, by }).await? {
            Outcome::Decrement(decrement) => Ok(decrement),
            _ => Err(unexpected_reply()),
        }
    }

    /// Reads whatever `key` holds, with its deadline, or `None` if it is not live.
    async fn get(&self, key: &str) -> Result<Option<Record>> {
        match apply_one(self, Op::Get { key }).await? {
            Outcome::Record(record) => Ok(record),
            _ => Err(unexpected_reply()),
        }
    }

    /// Reads one field of the hash at `key`, or `None` if the hash or the field is absent.
    async fn hash_get(&self, key: &str, field: &str) -> Result<Option<Vec<u8>>> {
        match apply_one(self, Op::HashGet { key, field }).await? {
            Outcome::Field(value) => Ok(value),
            _ => Err(unexpected_reply()),
        }
    }

    /// Reads every field of the hash at `key` at one instant. An absent hash has none.
    async fn hash_get_all(&self, key: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        match self.get(key).await?.map(|record| record.value) {
            Some(Value::Hash(fields)) => Ok(fields),
            Some(Value::Bytes(_)) => Err(Fault::NotAHash.at(key)),
            None => Ok(BTreeMap::new()),
        }
    }

    /// Removes whatever `key` holds, and says whether it was live.
    async fn delete(&self, key: &str) -> Result<bool> {
        match apply_one(self, Op::Delete { key }).await? {
            Outcome::Deleted(deleted) => Ok(deleted),
            _ => Err(unexpected_reply()),
        }
    }

    /// Lists the live keys that start with `prefix`, sorted, each once.
    ///
    /// It is no snapshot: a key that comes or goes meanwhile may or may not appear.
    async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let mut keys = BTreeSet::new();
        let mut cursor = None;
        loop {
            let page = self.scan(prefix, cursor.as_deref()).await?;
            keys.extend(page.keys);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(keys.into_iter().collect());
            }
        }
    }
}

async fn apply_one<S: CounterStore + ?Sized>(store: &S, op: Op<'_>) -> Result<Outcome> {
    let ops = [op];
    let list = List::new(&ops)?;
    let mut reply = match store.as_sync() {
        Some(store) => store.apply_sync(list)?,
        None => store.apply(list).await?,
    };
    reply.outcomes.pop().ok_or_else(unexpected_reply)
}

/// A store in this process's memory, which can answer without a runtime.
///
/// Its outcomes are never unknown: a call that fails has applied nothing.
pub trait SyncStore: CounterStore {
    /// Does what [`apply`](CounterStore::apply) does.
    fn apply_sync(&self, list: List<'_>) -> Result<Reply>;
}

/// One step of a [`scan`](CounterStore::scan).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Keys that were live during the step.
    pub keys: Vec<String>,
    /// The cursor for the next step, or `None` at the end. Only its own store can read it.
    pub next: Option<String>,
}

/// What a store does when it has no room for a new key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenFull {
    /// Fail with [`Full`](crate::ErrorKind::Full), so that every limit stays in force.
    #[default]
    Refuse,
    /// Drop live keys to make room, which resets their limits.
    Evict,
}

impl WhenFull {
    /// How a URL's option `when_full` spells each choice.
    pub const WORDS: &[(&str, Self)] = &[("refuse", Self::Refuse), ("evict", Self::Evict)];
}
