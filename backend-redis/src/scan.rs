//! Listing keys, one primary after another.
//!
//! A `SCAN` cursor means nothing to another server or after a restart, and a key that migrates
//! can slip behind the scan. So our cursor carries a digest of who holds what, and if that has
//! changed by the end, the scan starts over: keys may repeat, but none may be missed.

use std::hash::{DefaultHasher, Hash, Hasher};

use counterstore_core::bounds::MAX_KEY_BYTES;
use counterstore_core::{Page, Result};
use redis::{Pipeline, Value, pipe};
use tokio::time::Instant;

use crate::address::Address;
use crate::connection::read_reply;
use crate::link::{Answer, Company, Work};
use crate::store::Servers;
use crate::{RedisStore, invalid, runtime_gone, unavailable};

const KEYS_PER_STEP: usize = 1000;

struct Cursor {
    layout: u64,
    /// Which primary, in order of address.
    node: usize,
    position: u64,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '-');
        Some(Self {
            layout: parts.next()?.parse().ok()?,
            node: parts.next()?.parse().ok()?,
            position: parts.next()?.parse().ok()?,
        })
    }

    fn text(&self) -> String {
        format!("{}-{}-{}", self.layout, self.node, self.position)
    }
}

pub(crate) async fn page(store: &RedisStore, prefix: &str, cursor: Option<&str>) -> Result<Page> {
    let cursor = cursor.map(|text| {
        Cursor::parse(text).ok_or_else(|| invalid("the cursor is not from this store"))
    });
    let mut cursor = match cursor.transpose()? {
        Some(cursor) => cursor,
        None => Cursor {
            layout: layout(store).await?,
            node: 0,
            position: 0,
        },
    };
    let nodes = nodes(store);
    let mut keys = Vec::new();
    if let Some(node) = nodes.get(cursor.node) {
        (cursor.position, keys) = step(store, node.as_ref(), prefix, cursor.position).await?;
    }
    if cursor.position == 0 || cursor.node >= nodes.len() {
        cursor.node = cursor.node.saturating_add(1);
    }
    if cursor.node >= nodes.len() {
        let layout = layout(store).await?;
        if layout == cursor.layout {
            return Ok(Page { keys, next: None });
        }
        cursor = Cursor {
            layout,
            node: 0,
            position: 0,
        };
    }
    Ok(Page {
        keys,
        next: Some(cursor.text()),
    })
}

/// The primaries to visit. A store with only one has no need to name it.
fn nodes(store: &RedisStore) -> Vec<Option<Address>> {
    match &store.servers {
        Servers::One(_) => vec![None],
        Servers::Cluster(cluster) => cluster.primaries().into_iter().map(Some).collect(),
    }
}

/// A digest of each primary's identity, and of the slots that it says it has.
async fn layout(store: &RedisStore) -> Result<u64> {
    let mut commands = pipe();
    match &store.servers {
        Servers::One(_) => commands.cmd("PING"),
        Servers::Cluster(cluster) => {
            cluster.refresh().await?;
            commands.cmd("CLUSTER").arg("NODES")
        }
    };
    let mut digest = DefaultHasher::new();
    for node in nodes(store) {
        let (server, run_id, mut replies) = read(store, node.as_ref(), commands.clone()).await?;
        let table: String = read_reply(&server, replies.swap_remove(0))?;
        let own_line = table.lines().find(|line| line.contains("myself"));
        let slots: Vec<_> = own_line.unwrap_or_default().split(' ').skip(8).collect();
        if slots.iter().any(|slots| slots.starts_with('[')) {
            return Err(unavailable(format!(
                "a slot is migrating at {server}, so a listing could miss keys; list again later"
            )));
        }
        (run_id, slots).hash(&mut digest);
    }
    Ok(digest.finish())
}

/// One `SCAN` on one server: where to go on from, and the live keys.
async fn step(
    store: &RedisStore,
    node: Option<&Address>,
    prefix: &str,
    position: u64,
) -> Result<(u64, Vec<String>)> {
    let own_prefix = &store.settings().prefix;
    let pattern = pattern(own_prefix.chars().chain(prefix.chars()));
    let mut scan = pipe();
    scan.cmd("SCAN")
        .arg(position)
        .arg("MATCH")
        .arg(pattern)
        .arg("COUNT")
        .arg(KEYS_PER_STEP);
    let (server, _, mut replies) = read(store, node, scan).await?;
    let (next, found): (u64, Vec<Vec<u8>>) = read_reply(&server, replies.swap_remove(0))?;

    // Other programs can write keys that no call of ours could name.
    let mut ttls = pipe();
    let mut keys = Vec::with_capacity(found.len());
    for name in &found {
        let key = str::from_utf8(name)
            .ok()
            .and_then(|name| name.strip_prefix(own_prefix));
        if let Some(key) = key.filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len())) {
            ttls.cmd("PTTL").arg(name);
            keys.push(key.to_owned());
        }
    }
    if !keys.is_empty() {
        // Redis still lists a key in its deadline millisecond.
        let mut ttls = read(store, node, ttls).await?.2.into_iter();
        keys.retain(|_| !matches!(ttls.next(), Some(Value::Int(0 | -2))));
    }
    Ok((next, keys))
}

fn pattern(prefix: impl Iterator<Item = char>) -> String {
    let mut pattern = String::new();
    for character in prefix {
        if matches!(character, '*' | '?' | '[' | ']' | '\\') {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern + "*"
}

/// The server that answered, its run id, and a reply for each command.
async fn read(
    store: &RedisStore,
    node: Option<&Address>,
    commands: Pipeline,
) -> Result<(Address, String, Vec<Value>)> {
    let deadline = Instant::now() + store.settings().timeout;
    match store
        .submit(Work::Reads(commands), 0, node, Company::Alone, deadline)
        .await
    {
        Ok(Answer::Reads {
            server,
            run_id,
            replies,
        }) => Ok((server, run_id, replies)),
        Ok(Answer::Failed(error)) => Err(error),
        _ => Err(runtime_gone()),
    }
}
