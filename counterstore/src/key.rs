//! How names and subjects become keys: `m1:NAME:{SUBJECT}:METER`.
//!
//! The first part is the feature and the version of its keys. The subject is the Redis Cluster
//! tag, so all that one subject needs is in one slot. Users' text is escaped, so it can neither
//! close the tag nor pose as other text, and text too long for a key is replaced by its hash.

use crate::{Result, invalid};

const MAX_NAME_BYTES: usize = 128;

/// Longer text is hashed. With the name, two such parts still fit the longest key.
const MAX_PART_BYTES: usize = 256;

/// What all the keys of one limiter, quota, guard or set of statistics start with.
#[derive(Debug, PartialEq)]
pub(crate) struct KeySpace(String);

impl KeySpace {
    pub(crate) fn new(feature: &str, name: &str) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(invalid(format!(
                "a name must be from 1 to {MAX_NAME_BYTES} bytes long"
            )));
        }
        let mut prefix = format!("{feature}:");
        push_text(&mut prefix, name);
        prefix.push_str(":{");
        Ok(Self(prefix))
    }

    /// Appends the key of one of `subject`'s records. `ending` comes from [`ending`].
    #[inline(always)]
    pub(crate) fn push(&self, out: &mut String, subject: &str, ending: &str) {
        out.push_str(&self.0);
        push_text(out, subject);
        out.push_str(ending);
    }

    /// Appends the key of one of `subject`'s operation ids.
    pub(crate) fn push_id(&self, out: &mut String, subject: &str, id: &str) {
        self.push(out, subject, "}:id:");
        push_text(out, id);
    }

    pub(crate) fn key(&self, subject: &str, ending: &str) -> String {
        let mut key = String::new();
        self.push(&mut key, subject, ending);
        key
    }
}

/// What follows the subject in the key of the record called `identity`.
pub(crate) fn ending(identity: &str) -> String {
    format!("}}:{identity}")
}

/// The key that marks the charge `serial` on `meter` as refunded.
pub(crate) fn refund_marker(meter: &str, serial: u64) -> String {
    format!("{meter}:refund:{serial:x}")
}

/// Appends users' text so that no two texts look alike, and none is empty or holds a brace.
#[inline(always)]
pub(crate) fn push_text(out: &mut String, text: &str) {
    let is_special = |byte| matches!(byte, b'%' | b'{' | b'}');
    if (1..=MAX_PART_BYTES).contains(&text.len()) && !text.bytes().any(is_special) {
        out.push_str(text);
    } else {
        out.push_str(&escape(text));
    }
}

#[cold]
fn escape(text: &str) -> String {
    if text.is_empty() {
        return "%".into();
    }
    let escaped = (text.len() <= MAX_PART_BYTES)
        .then(|| {
            text.replace('%', "%25")
                .replace('{', "%7B")
                .replace('}', "%7D")
        })
        .filter(|escaped| escaped.len() <= MAX_PART_BYTES);
    escaped.unwrap_or_else(|| format!("%#{}", blake3::hash(text.as_bytes())))
}
