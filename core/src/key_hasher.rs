//! Hashing keys, which hold text that clients choose.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

/// A fast hash with secret seeds, so that clients cannot prepare keys that collide.
#[derive(Clone)]
pub struct KeyHasher {
    seed: u64,
    shared: &'static SharedSeed,
}

impl KeyHasher {
    /// Starts a hash that also depends on `digest`, such as a
    /// [pattern's](crate::charges::KeyPattern::digest).
    #[inline]
    pub fn after(&self, digest: u64) -> FoldHasher<'static> {
        FoldHasher::with_seed(self.seed ^ digest, self.shared)
    }
}

impl Default for KeyHasher {
    fn default() -> Self {
        // foldhash would seed itself from addresses and the time; std asks the operating system.
        fn random() -> u64 {
            RandomState::new().hash_one(())
        }
        static SHARED: LazyLock<SharedSeed> = LazyLock::new(|| SharedSeed::from_u64(random()));
        Self {
            seed: random(),
            shared: &SHARED,
        }
    }
}

impl BuildHasher for KeyHasher {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        self.after(0)
    }
}

/// Leaves out the seeds.
impl fmt::Debug for KeyHasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyHasher").finish_non_exhaustive()
    }
}
