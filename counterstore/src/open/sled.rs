//! `sled://`

use std::sync::Arc;

use super::Opening;
use super::options::Options;
use crate::sled::{Durability, SledStore};
use crate::{Result, Store, invalid, parse_duration};

pub(super) fn prepare(url: &str) -> Result<Opening> {
    let options = Options::parse(url, &["durability", "lock_timeout"])?;
    if options.location.is_empty() {
        return Err(invalid(
            "sled:// needs a directory, as in sled://./counters or sled:///var/lib/counters",
        ));
    }
    if options.location == "~" || options.location.starts_with("~/") {
        return Err(invalid(
            "a `~` inside a URL is not your home directory; write the path in full",
        ));
    }
    let durability = options.choice(
        "durability",
        [
            ("commit", Durability::Commit),
            ("periodic", Durability::Periodic),
        ],
    )?;
    let mut builder = SledStore::builder(&options.location).durability(durability);
    if let Some(timeout) = options.get("lock_timeout") {
        builder = builder.lock_timeout(parse_duration(timeout)?);
    }
    Ok(Box::pin(async {
        Ok(Arc::new(builder.open().await?) as Store)
    }))
}
