//! The hook-up to the suite that every driver runs.

use std::sync::Arc;

use counterstore_conformance::{Ability, Fixture, Setup, Store};
use counterstore_core::{ManualClock, async_trait};
use counterstore_sled::{Durability, SledStore};
use tempfile::TempDir;

pub(crate) struct Sled(pub(crate) Durability);

#[async_trait]
impl Fixture for Sled {
    type Site = TempDir;

    async fn open(&self, clock: ManualClock) -> Setup<(Store, TempDir)> {
        let site = TempDir::new()?;
        Ok((self.open_again(&site, clock).await?, site))
    }

    async fn open_again(&self, site: &TempDir, clock: ManualClock) -> Setup<Store> {
        let builder = SledStore::builder(site.path()).durability(self.0);
        Ok(Arc::new(builder.clock(Arc::new(clock)).open().await?))
    }

    fn abilities(&self) -> &[Ability] {
        match self.0 {
            Durability::Commit => &[Ability::Reopen, Ability::Cancel],
            // Its calls suspend only for a key that is not in memory.
            Durability::Periodic => &[Ability::Reopen],
        }
    }
}
