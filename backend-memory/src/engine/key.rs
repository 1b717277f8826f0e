//! Keys and their hashes.

use std::hash::{BuildHasher, Hasher as _, RandomState};
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::fast::{FoldHasher, SeedableRandomState};

/// How many locks a store has. A set of shards is one `u64`.
pub(crate) const SHARDS: usize = u64::BITS as usize;

/// A key, hashed once for both its shard and its place in the shard's table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key<'a> {
    pub(crate) hash: u64,
    pub(crate) text: &'a str,
}

impl Key<'_> {
    /// Taken from the middle of the hash, since hashbrown uses both ends.
    #[inline(always)]
    pub(crate) fn shard(self) -> usize {
        (self.hash >> 40) as usize % SHARDS
    }
}

/// A fast hash with secret seeds, so that clients cannot prepare subjects that collide.
#[derive(Clone)]
pub(crate) struct Hasher(SeedableRandomState);

impl Default for Hasher {
    fn default() -> Self {
        // foldhash would seed itself from addresses and the time; std asks the operating system.
        fn random() -> u64 {
            RandomState::new().hash_one(())
        }
        static SEED: LazyLock<SharedSeed> = LazyLock::new(|| SharedSeed::from_u64(random()));
        Self(SeedableRandomState::with_seed(random(), &SEED))
    }
}

impl Hasher {
    #[inline(always)]
    pub(crate) fn key<'a>(&self, text: &'a str) -> Key<'a> {
        let hash = self.hash(text.as_bytes());
        Key { hash, text }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

impl BuildHasher for Hasher {
    type Hasher = FoldHasher<'static>;

    #[inline(always)]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}
