//! Each thread's `tracing` records, as JSON.

use std::cell::RefCell;
use std::io::{self, Write};

use serde_json::Value;

thread_local! {
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadLog;

impl Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn install() {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_writer(|| ThreadLog)
        .init();
}

/// What this thread has logged under `counterstore_http::TOPIC` since it last asked.
pub(crate) fn records(topic: &str) -> Vec<Value> {
    let log = LOG.take();
    let records = serde_json::Deserializer::from_slice(&log).into_iter::<Value>();
    let target = format!("counterstore_http::{topic}");
    records
        .map(Result::unwrap)
        .filter(|record| record["target"] == target)
        .collect()
}
