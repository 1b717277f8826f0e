//! The whole suite, on real database files.

use std::process::ExitCode;
use std::sync::Arc;

use counterstore_conformance::{Ability, Fixture, Setup, Store, Suite};
use counterstore_core::{ManualClock, async_trait};
use rusqlite::Connection;
use sqlite_driver::SqliteStore;
use tempfile::TempDir;

struct Sqlite;

#[async_trait]
impl Fixture for Sqlite {
    type Site = TempDir;

    async fn open(&self, clock: ManualClock) -> Setup<(Store, TempDir)> {
        let directory = TempDir::new()?;
        Ok((self.open_again(&directory, clock).await?, directory))
    }

    fn abilities(&self) -> &[Ability] {
        &[Ability::SecondHandle, Ability::Reopen, Ability::FillUp]
    }

    async fn open_again(&self, directory: &TempDir, clock: ManualClock) -> Setup<Store> {
        Ok(Arc::new(SqliteStore::new(connect(directory)?, clock)?))
    }

    async fn open_small(&self, clock: ManualClock) -> Setup<(Store, TempDir)> {
        let directory = TempDir::new()?;
        let connection = connect(&directory)?;
        connection.pragma_update(None, "max_page_count", 256)?;
        Ok((Arc::new(SqliteStore::new(connection, clock)?), directory))
    }
}

fn connect(directory: &TempDir) -> rusqlite::Result<Connection> {
    Connection::open(directory.path().join("counters.db"))
}

fn main() -> ExitCode {
    Suite::new().fixture("sqlite", Sqlite).run()
}
