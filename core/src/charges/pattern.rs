//! Keys that differ only in their subject.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use foldhash::SharedSeed;
use foldhash::fast::SeedableRandomState;

use super::Subject;
use super::subject::MAX_TAG_BYTES;
use crate::bounds::MAX_KEY_BYTES;
use crate::{Error, Result};

/// The text around the tag in the keys `BEFORE{TAG}AFTER`. With any [`Subject`] it makes a valid key.
///
/// Equal patterns share their text, so a store can keep one with each key at the cost of a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPattern(Arc<Texts>);

#[derive(Debug, PartialEq, Eq)]
struct Texts {
    digest: u64,
    digest_of_before: u64,
    before: Box<str>,
    after: Box<str>,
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
        Ok(Self(shared(Texts {
            digest: Self::digest_of(before.as_bytes(), after.as_bytes()),
            digest_of_before: Self::digest_of(before.as_bytes(), &[]),
            before: before.into(),
            after: after.into(),
        })))
    }

    /// The text before the opening brace.
    #[inline]
    pub fn before(&self) -> &str {
        &self.0.before
    }

    /// The text after the closing brace.
    #[inline]
    pub fn after(&self) -> &str {
        &self.0.after
    }

    /// Whether both have the same text before the tag, as the meters of one limiter do. It goes
    /// by a hash, so it is for hints and not for telling keys apart.
    #[inline]
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.0.digest_of_before == other.0.digest_of_before
    }

    /// The key of `subject`.
    pub fn key(&self, subject: &Subject<'_>) -> String {
        let around = self.before().len() + "{}".len() + self.after().len();
        let mut key = String::with_capacity(around + subject.tag().len());
        self.spell(subject, &mut key);
        key
    }

    #[inline]
    pub(super) fn spell(&self, subject: &Subject<'_>, keys: &mut String) {
        keys.push_str(self.before());
        keys.push('{');
        keys.push_str(subject.tag());
        keys.push('}');
        keys.push_str(self.after());
    }

    /// A hash of the pattern, so that a table can find a key by hashing its tag alone. It holds
    /// only in this process.
    #[inline]
    pub fn digest(&self) -> u64 {
        self.0.digest
    }

    /// The [`digest`](Self::digest) of the pattern with these two texts.
    pub fn digest_of(before: &[u8], after: &[u8]) -> u64 {
        // foldhash would seed itself from addresses and the time; std asks the operating system.
        static HASHER: LazyLock<SeedableRandomState> = LazyLock::new(|| {
            let seed = RandomState::new().hash_one(());
            SeedableRandomState::with_seed(seed, SharedSeed::global_random())
        });
        HASHER.hash_one((before, after))
    }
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
