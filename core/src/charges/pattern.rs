//! Keys that differ only in their subject.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use memchr::memchr;

use super::Subject;
use super::subject::MAX_TAG_BYTES;
use crate::bounds::MAX_KEY_BYTES;
use crate::key_hasher::KeyHasher;
use crate::{Error, Result};

/// The text around the tag in the keys `BEFORE{TAG}AFTER`. With any [`Subject`] it makes a valid key.
///
/// Equal patterns share their text, so a store can keep one with each key at the cost of a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPattern(Arc<Texts>);

#[derive(Debug, PartialEq, Eq)]
struct Texts {
    digest: u64,
    digest_of_head: u64,
    head: Box<str>,
    tail: Box<str>,
}

impl KeyPattern {
    /// It is an error if `before` holds an opening brace, or the two leave no room for a subject.
    pub fn new(before: &str, after: &str) -> Result<Self> {
        let most = MAX_KEY_BYTES - MAX_TAG_BYTES - "{}".len();
        if before.contains('{') || before.len() + after.len() > most {
            return Err(Error::invalid(format!(
                "a key's pattern is at most {most} bytes long, and has no brace before its tag"
            )));
        }
        let (head, tail) = (format!("{before}{{"), format!("}}{after}"));
        Ok(Self(shared(Texts {
            digest: digest_of(head.as_bytes(), tail.as_bytes()),
            digest_of_head: digest_of(head.as_bytes(), &[]),
            head: head.into(),
            tail: tail.into(),
        })))
    }

    /// What its keys have before the tag, and after it. Each includes its brace.
    #[inline]
    pub fn ends(&self) -> (&str, &str) {
        (&self.0.head, &self.0.tail)
    }

    /// Whether both have the same text before the tag, as the meters of one limiter do. It goes
    /// by a hash, so it is for hints and not for telling keys apart.
    #[inline]
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.0.digest_of_head == other.0.digest_of_head
    }

    /// The key of `subject`.
    pub fn key(&self, subject: &Subject<'_>) -> String {
        let mut key =
            String::with_capacity(self.0.head.len() + subject.tag().len() + self.0.tail.len());
        self.spell(subject, &mut key);
        key
    }

    #[inline]
    pub(super) fn spell(&self, subject: &Subject<'_>, keys: &mut String) {
        keys.push_str(&self.0.head);
        keys.push_str(subject.tag());
        keys.push_str(&self.0.tail);
    }

    /// What stands where the tag does in `key`, if that has this pattern's [ends](Self::ends).
    #[inline]
    pub fn tag_in<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        key.strip_prefix(self.0.head.as_bytes())?
            .strip_suffix(self.0.tail.as_bytes())
    }

    /// A hash of the pattern, so that a table can find a key by hashing its tag alone. It holds
    /// only in this process.
    #[inline]
    pub fn digest(&self) -> u64 {
        self.0.digest
    }

    /// The [`digest`](Self::digest) of the pattern of `key`, and its tag, if it has one.
    pub fn split(key: &[u8]) -> Option<(u64, &[u8])> {
        let (head, rest) = key.split_at(memchr(b'{', key)? + 1);
        let (tag, tail) = rest.split_at(memchr(b'}', rest)?);
        Some((digest_of(head, tail), tag))
    }
}

fn digest_of(head: &[u8], tail: &[u8]) -> u64 {
    static HASHER: LazyLock<KeyHasher> = LazyLock::new(KeyHasher::default);
    HASHER.hash_one((head, tail))
}

/// The copy of `texts` that is in use already, or a new one.
fn shared(texts: Texts) -> Arc<Texts> {
    static IN_USE: LazyLock<Mutex<HashMap<u64, Weak<Texts>>>> = LazyLock::new(Mutex::default);
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    let known = in_use.get(&texts.digest).and_then(Weak::upgrade);
    known.filter(|known| **known == texts).unwrap_or_else(|| {
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, texts| texts.strong_count() > 0);
            let live = in_use.len();
            in_use.reserve(live);
        }
        let texts = Arc::new(texts);
        in_use.insert(texts.digest, Arc::downgrade(&texts));
        texts
    })
}
