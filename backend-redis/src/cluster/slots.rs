//! Which slot a key is in, and which node serves it.

use counterstore_core::{Error, ErrorKind, List, Result};
use redis::{Value, from_redis_value_ref};

use crate::address::Address;

pub(super) const SLOTS: usize = 16_384;

/// The slot that all of the list's keys are in. The prefix has no braces, so a tag is the key's.
pub(crate) fn slot_of_list(list: List<'_>, prefix: &str) -> Result<u16> {
    let mut slots = list.keys().map(|key| slot_of(key, prefix));
    let first = slots.next().unwrap_or_default();
    match slots.all(|slot| slot == first) {
        true => Ok(first),
        false => Err(Error::new(
            ErrorKind::CrossSlot,
            "on Redis Cluster, the keys of one list must share a {tag}",
        )),
    }
}

fn slot_of(key: &str, prefix: &str) -> u16 {
    let mut checksum = crc16::State::<crc16::XMODEM>::new();
    match key
        .split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
    {
        Some((tag, _)) if !tag.is_empty() => checksum.update(tag.as_bytes()),
        _ => {
            checksum.update(prefix.as_bytes());
            checksum.update(key.as_bytes());
        }
    }
    checksum.get() % SLOTS as u16
}

/// One entry of `CLUSTER SLOTS`.
pub(super) struct Shard {
    pub(super) first: u16,
    pub(super) last: u16,
    /// The primary, then its replicas.
    pub(super) nodes: Vec<Address>,
}

impl Shard {
    pub(super) fn parse(entry: &Value, source: &Address) -> Option<Self> {
        let [first, last, nodes @ ..] = entry.as_sequence()? else {
            return None;
        };
        let node = |node: &Value| {
            let [host, port, ..] = node.as_sequence()? else {
                return None;
            };
            let host: Option<String> = from_redis_value_ref(host).ok()?;
            Some(source.neighbour(&host.unwrap_or_default(), from_redis_value_ref(port).ok()?))
        };
        let shard = Self {
            first: from_redis_value_ref(first).ok()?,
            last: from_redis_value_ref(last).ok()?,
            nodes: nodes.iter().map(node).collect::<Option<_>>()?,
        };
        (usize::from(shard.last) < SLOTS && !shard.nodes.is_empty()).then_some(shard)
    }
}
