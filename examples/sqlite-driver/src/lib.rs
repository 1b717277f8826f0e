//! A [`CounterStore`] on SQLite: lock, load, evaluate, commit.
//!
//! A call blocks its thread for one short transaction, and for as long as another process holds
//! the database's write lock, up to the connection's busy timeout.

use std::collections::BTreeMap;

use counterstore_core::driver::{Body, Bytes, Change, Head, Records, evaluate};
use counterstore_core::{
    Clock, CounterStore, Error, ErrorKind, List, Page, Reply, Result, UnixMillis, async_trait,
};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior};

const PAGE_KEYS: u16 = 1000;

/// Counters in a SQLite database, which several processes may share.
#[derive(Debug)]
pub struct SqliteStore {
    connection: Mutex<Connection>,
    clock: Box<dyn Clock>,
}

impl SqliteStore {
    /// Creates the tables if they are missing.
    pub fn new(connection: Connection, clock: impl Clock) -> Result<Self> {
        connection
            .execute_batch(include_str!("schema.sql"))
            .map_err(failed)?;
        Ok(Self {
            connection: Mutex::new(connection),
            clock: Box::new(clock),
        })
    }
}

#[async_trait]
impl CounterStore for SqliteStore {
    async fn apply(&self, list: List<'_>) -> Result<Reply> {
        let mut connection = self.connection.lock();
        let locked = connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(failed)?;
        let mut tables = Tables(&locked);
        let (reply, changes) = evaluate(list, self.clock.now(), &mut tables)?;
        changes
            .iter()
            .try_for_each(|change| tables.write(change))
            .map_err(failed)?;
        // Removing more keys than were written keeps up with any rate of expiry.
        tables
            .reclaim(reply.now, 2 * changes.len() as i64)
            .map_err(failed)?;
        locked.commit().map_err(|error| match failed(error) {
            error if error.kind() == ErrorKind::Full => error,
            error => error.with_outcome_unknown(),
        })?;
        Ok(reply)
    }

    async fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page> {
        let connection = self.connection.lock();
        let keys =
            Tables(&connection).live_keys(prefix, cursor.unwrap_or(prefix), self.clock.now());
        let mut keys = keys.map_err(failed)?;
        // The last key of a full page starts the next one.
        let is_full = keys.len() == PAGE_KEYS.into();
        let next = keys.pop_if(|_| is_full);
        Ok(Page { keys, next })
    }
}

struct Tables<'a>(&'a Connection);

impl Tables<'_> {
    fn write(&self, change: &Change<'_>) -> rusqlite::Result<()> {
        let key = change.key.as_bytes();
        if change.clear_fields || change.head.is_none() {
            // The fields go with their head.
            self.0
                .prepare_cached("DELETE FROM heads_v1 WHERE key = ?")?
                .execute([key])?;
        }
        if let Some(Head { body, expires_at }) = &change.head {
            let (value, hash_len) = match body {
                Body::Value(value) => (Some(&value[..]), 0),
                Body::Hash { len } => (None, *len as i64),
            };
            let sql = "INSERT INTO heads_v1 VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT DO UPDATE SET value = ?2, hash_len = ?3, expires_at = ?4";
            self.0
                .prepare_cached(sql)?
                .execute((key, value, hash_len, expires_at))?;
        }
        let mut put = self
            .0
            .prepare_cached("REPLACE INTO fields_v1 VALUES (?, ?, ?)")?;
        for (field, value) in &change.fields {
            put.execute((key, field, &value[..]))?;
        }
        Ok(())
    }

    fn reclaim(&self, now: UnixMillis, most: i64) -> rusqlite::Result<usize> {
        let sql = "DELETE FROM heads_v1
                   WHERE rowid IN (SELECT rowid FROM heads_v1 WHERE expires_at <= ? LIMIT ?)";
        self.0.prepare_cached(sql)?.execute((now, most))
    }

    fn live_keys(
        &self,
        prefix: &str,
        from: &str,
        now: UnixMillis,
    ) -> rusqlite::Result<Vec<String>> {
        let sql = "SELECT CAST(key AS TEXT) FROM heads_v1
                   WHERE key >= ? AND key < ? AND (expires_at IS NULL OR expires_at > ?)
                   ORDER BY key LIMIT ?";
        // No UTF-8 text holds 0xFF, so this is past every key with the prefix.
        let end = [prefix.as_bytes(), &[0xFF]].concat();
        let mut select = self.0.prepare_cached(sql)?;
        select
            .query_map((from.max(prefix).as_bytes(), end, now, PAGE_KEYS), |row| {
                row.get(0)
            })?
            .collect()
    }

    fn one_row<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let row = self
            .0
            .prepare_cached(sql)
            .and_then(|mut select| select.query_row(values, read));
        row.optional().map_err(failed)
    }
}

impl Records for Tables<'_> {
    fn head(&mut self, key: &str) -> Result<Option<Head>> {
        let sql = "SELECT value, hash_len, expires_at FROM heads_v1 WHERE key = ?";
        self.one_row(sql, [key.as_bytes()], |row| {
            let body = match row.get::<_, Option<Vec<u8>>>(0)? {
                Some(value) => Body::Value(value.into()),
                None => Body::Hash {
                    len: row.get::<_, u32>(1)? as usize,
                },
            };
            Ok(Head {
                body,
                expires_at: row.get(2)?,
            })
        })
    }

    fn field(&mut self, key: &str, field: &str) -> Result<Option<Bytes>> {
        let sql = "SELECT value FROM fields_v1 WHERE key = ? AND field = ?";
        self.one_row(sql, (key.as_bytes(), field), |row| {
            row.get(0).map(Bytes::from_vec)
        })
    }

    fn fields(&mut self, key: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let sql = "SELECT field, value FROM fields_v1 WHERE key = ?";
        let mut select = self.0.prepare_cached(sql).map_err(failed)?;
        let rows = select.query_map([key.as_bytes()], |row| row.try_into());
        rows.and_then(Iterator::collect).map_err(failed)
    }
}

fn failed(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => ErrorKind::Full,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => ErrorKind::Corrupt,
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, format!("SQLite failed: {error}")).with_source(error)
}
