//! Maps by a store's keys, which hold text that clients choose.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use indexmap::IndexMap;

pub(crate) type Keyed<K, V> = IndexMap<K, V, SecretSeeds>;

/// Keeps clients from preparing keys that collide. foldhash would seed itself from addresses and
/// the time; std asks the operating system.
pub(crate) struct SecretSeeds(u64, &'static SharedSeed);

impl Default for SecretSeeds {
    fn default() -> Self {
        fn random() -> u64 {
            RandomState::new().hash_one(())
        }
        static SHARED: LazyLock<SharedSeed> = LazyLock::new(|| SharedSeed::from_u64(random()));
        Self(random(), &SHARED)
    }
}

impl BuildHasher for SecretSeeds {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        FoldHasher::with_seed(self.0, self.1)
    }
}
