//! How names and subjects become keys: `m1:NAME:{SUBJECT}:METER`.
//!
//! The first part is the feature and the version of its keys. The subject is the Redis Cluster
//! tag, so all that one subject needs is in one slot. Users' text is escaped, so it can neither
//! close the tag nor pose as other text, and text too long for a key is replaced by its hash.

use arrayvec::ArrayString;

use crate::{Result, invalid};

const MAX_NAME_BYTES: usize = 128;

/// Longer text is hashed. With the name, two such parts still fit the longest key.
const MAX_PART_BYTES: usize = 256;

/// Room on the stack for the key of any usual subject.
pub(crate) type ShortKey = ArrayString<192>;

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

    /// What comes before the subject.
    pub(crate) fn start(&self) -> &str {
        &self.0
    }

    /// Appends the key of one of `subject`'s records. `ending` comes from [`ending`].
    #[inline(always)]
    pub(crate) fn push(&self, out: &mut String, subject: &str, ending: &str) {
        out.push_str(&self.0);
        push_text(out, subject);
        out.push_str(ending);
    }

    /// Does what [`push`](Self::push) does, if the subject needs no escaping and the key fits.
    #[inline(always)]
    pub(crate) fn push_short(&self, out: &mut ShortKey, subject: &str, ending: &str) -> Option<()> {
        is_plain(subject).then_some(())?;
        out.try_push_str(&self.0).ok()?;
        out.try_push_str(subject).ok()?;
        out.try_push_str(ending).ok()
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
    if is_plain(text) {
        out.push_str(text);
    } else {
        out.push_str(&escape(text));
    }
}

/// Whether `text` goes into a key as it is.
#[inline(always)]
pub(crate) fn is_plain(text: &str) -> bool {
    let bytes = text.as_bytes();
    let looks_plain = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) if bytes.len() <= 16 => suspects(first) | suspects(last) == 0,
        (_, Some(last)) if bytes.len() <= MAX_PART_BYTES => {
            let mut blocks = bytes.as_chunks().0.iter().chain([last]);
            blocks.all(|block| suspects(block) == 0)
        }
        _ => false,
    };
    looks_plain
        || (1..=MAX_PART_BYTES).contains(&bytes.len())
            && !bytes.iter().any(|byte| b"%{}".contains(byte))
}

/// Zero unless one of the eight bytes is `%`, or `{` or above. Testing them one by one shows in a
/// profile.
#[inline(always)]
fn suspects(block: &[u8; 8]) -> u64 {
    const EACH_BYTE: u64 = u64::MAX / 0xFF;
    let word = u64::from_ne_bytes(*block);
    // Only a `%` becomes zero and so borrows, and `{` is the first byte to overflow into its top bit.
    let percents = (word ^ (EACH_BYTE * u64::from(b'%'))).wrapping_sub(EACH_BYTE);
    let braces = word.wrapping_add(EACH_BYTE * u64::from(0x80 - b'{'));
    (word | percents | braces) & (EACH_BYTE << 7)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_special_byte_is_found_at_every_place() {
        for length in 0..20 {
            for place in 0..=length {
                for letter in ('\0'..='\u{17F}').map(String::from) {
                    let mut text = "a".repeat(length);
                    text.insert_str(place, &letter);
                    assert_eq!(is_plain(&text), !"%{}".contains(&letter), "{text:?}");
                }
            }
        }
    }
}
