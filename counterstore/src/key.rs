//! How names and subjects become keys: `m1:NAME:{SUBJECT}:METER`.
//!
//! The first part is the feature and the version of its keys. The subject is the Redis Cluster
//! tag, so all that one subject needs is in one slot. Names and ids are escaped as subjects are.

use counterstore_core::charges::{KeyPattern, Subject};

use crate::{Result, invalid};

const MAX_NAME_BYTES: usize = 128;

/// What all the keys of one limiter, quota, guard or set of statistics start with.
#[derive(Debug, PartialEq)]
pub(crate) struct KeySpace {
    prefix: String,
    ids: KeyPattern,
}

impl KeySpace {
    pub(crate) fn new(feature: &str, name: &str) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(invalid(format!(
                "a name must be from 1 to {MAX_NAME_BYTES} bytes long"
            )));
        }
        let prefix = format!("{feature}:{}:", Subject::new(name).tag());
        let ids = KeyPattern::new(&prefix, ":id:")?;
        Ok(Self { prefix, ids })
    }

    /// The keys of every subject's record called `identity`.
    pub(crate) fn pattern(&self, identity: &str) -> Result<KeyPattern> {
        KeyPattern::new(&self.prefix, &format!(":{identity}"))
    }

    /// The key of one of `subject`'s operation ids.
    pub(crate) fn id(&self, subject: &Subject<'_>, id: &str) -> String {
        self.ids.key(subject) + Subject::new(id).tag()
    }
}

/// The key that marks the charge `serial` on `meter` as refunded.
pub(crate) fn refund_marker(meter: &str, serial: u64) -> String {
    format!("{meter}:refund:{serial:x}")
}

/// The key that says that an admitted call relies on the charge `serial` on `meter`.
pub(crate) fn claim(meter: &str, serial: u64) -> String {
    format!("{meter}:claim:{serial:x}")
}
