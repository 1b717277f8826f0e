//! `memory://`

use std::sync::Arc;

use bytesize::ByteSize;

use super::Opening;
use super::options::Options;
use crate::memory::{MokaStore, ShardedStore};
use crate::{Result, Store, WhenFull, invalid};

pub(super) fn prepare(url: &str) -> Result<Opening> {
    let options = Options::parse(url, &["engine", "max_memory", "when_full"])?;
    if !matches!(options.location.as_str(), "" | "/") {
        return Err(invalid(
            "memory:// takes no host or path; options follow a `?`",
        ));
    }
    let max_memory = options.get("max_memory").map(parse_size).transpose()?;
    let when_full = options.choice(
        "when_full",
        [("refuse", WhenFull::Refuse), ("evict", WhenFull::Evict)],
    )?;

    if options.choice("engine", [("moka", false), ("sharded", true)])? {
        if when_full == WhenFull::Evict {
            return Err(invalid(
                "engine=sharded cannot evict; drop when_full, or use engine=moka",
            ));
        }
        let mut builder = ShardedStore::builder();
        if let Some(bytes) = max_memory {
            builder = builder.max_memory(bytes);
        }
        return Ok(Box::pin(async { Ok(Arc::new(builder.build()?) as Store) }));
    }
    let mut builder = MokaStore::builder().when_full(when_full);
    if let Some(bytes) = max_memory {
        builder = builder.max_memory(bytes);
    }
    Ok(Box::pin(async { Ok(Arc::new(builder.build()?) as Store) }))
}

fn parse_size(text: &str) -> Result<u64> {
    let size = text.parse::<ByteSize>().map_err(|_| {
        invalid(format!(
            "the option max_memory is {text:?}; write a size, such as 512MiB or 2GB"
        ))
    })?;
    Ok(size.as_u64())
}
