//! The application's own database, which says what each user is granted.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use counterstore::{Allowance, Period, Timestamp};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};

/// One link that a quota has admitted.
#[derive(Clone)]
pub(crate) struct Spending {
    pub(crate) user: String,
    pub(crate) day_end: Timestamp,
}

#[derive(Clone)]
pub(crate) struct Database(Arc<Mutex<Connection>>);

impl Database {
    /// Several instances may open one file.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.pragma_update(None, "journal_mode", "wal")?;
        connection.pragma_update(None, "foreign_keys", true)?;
        connection.execute_batch(concat!(
            "BEGIN IMMEDIATE;",
            include_str!("schema.sql"),
            "COMMIT;"
        ))?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// Each user's name and password.
    pub(crate) async fn logins(&self) -> Result<Vec<(String, String)>> {
        self.run(|db| {
            db.prepare("SELECT name, password FROM users")?
                .query_map([], |row| row.try_into())?
                .collect()
        })
        .await
    }

    /// The quota's loader.
    pub(crate) async fn allowance(self, user: String, day: Period) -> Result<Allowance> {
        let sql = "SELECT
                daily_links + (SELECT coalesce(sum(links), 0) FROM top_ups
                               WHERE user = ?1 AND paid_at >= ?2 AND paid_at < ?3),
                (SELECT coalesce(sum(links), 0) FROM usage WHERE user = ?1 AND day_end = ?3)
            FROM users WHERE name = ?1";
        let values = (user, day.start.as_second(), day.end.as_second());
        let (granted, used): (i64, i64) = self
            .run(|db| db.query_one(sql, values, |row| row.try_into()))
            .await?;
        Ok(Allowance::new(granted.try_into()?).used(used.try_into()?))
    }

    /// Records a payment, unless it is there already.
    /// Says `false` if it was recorded for another user or amount.
    pub(crate) async fn top_up(&self, payment: String, user: String, links: u32) -> Result<bool> {
        let sql = "INSERT INTO top_ups VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET links = links WHERE user = ?2 AND links = ?3";
        let values = (payment, user, links, Timestamp::now().as_second());
        self.run(|db| Ok(db.execute(sql, values)? == 1)).await
    }

    /// Records all of `spendings`, or none.
    pub(crate) async fn settle(&self, spendings: Vec<Spending>) -> Result<()> {
        let sql =
            "INSERT INTO usage VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET links = links + 1";
        self.run(move |db| {
            let transaction = db.transaction()?;
            for Spending { user, day_end } in spendings {
                transaction.execute(sql, params![user, day_end.as_second()])?;
            }
            transaction.commit()
        })
        .await
    }

    /// Returns the new link's code.
    pub(crate) async fn add_link(&self, owner: String, url: String) -> Result<String> {
        let sql = "INSERT INTO links (owner, url) VALUES (?1, ?2) RETURNING code";
        self.run(|db| db.query_one(sql, [owner, url], |row| row.get(0)))
            .await
    }

    pub(crate) async fn url(&self, code: String) -> Result<Option<String>> {
        let sql = "SELECT url FROM links WHERE code = ?1";
        self.run(|db| db.query_one(sql, [code], |row| row.get(0)).optional())
            .await
    }

    pub(crate) async fn is_unsafe(&self, host: String) -> Result<bool> {
        self.run(|db| {
            db.prepare("SELECT 1 FROM unsafe_hosts WHERE host = ?1")?
                .exists([host])
        })
        .await
    }

    /// SQLite blocks, so it runs off the runtime's threads.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.0.clone();
        Ok(tokio::task::spawn_blocking(move || work(&mut connection.lock())).await??)
    }
}
