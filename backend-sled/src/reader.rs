//! The thread that loads from sled what the cache does not know.

use std::io;

use counterstore_core::{List, Op};

use crate::batch::Key;
use crate::disk::Tables;
use crate::error::from_io;
use crate::shared::Shared;

/// How many of sled's keys one page of a scan visits.
pub(crate) const PAGE_KEYS: usize = 1000;

/// How far eviction moves for each key that is loaded: enough to outpace the loading.
const TRIM_STEPS: usize = 8;

pub(crate) enum Read {
    Records(Vec<(String, Part)>),
    /// The heads of the next keys in sled, in order.
    Page {
        prefix: String,
        after: Option<String>,
    },
}

/// How much of a record to load. The head always is.
pub(crate) enum Part {
    Head,
    Field(String),
    AllFields,
}

impl Read {
    /// Everything that evaluating `list` can ask for.
    pub(crate) fn needed_by(list: List<'_>) -> Self {
        let heads = list.keys().map(|key| (key.into(), Part::Head));
        let fields = list.ops().iter().filter_map(|op| match *op {
            Op::HashIncr { key, field, .. }
            | Op::HashPut { key, field, .. }
            | Op::HashGet { key, field } => Some((key.into(), Part::Field(field.into()))),
            Op::Get { key } => Some((key.into(), Part::AllFields)),
            _ => None,
        });
        Self::Records(heads.chain(fields).collect())
    }
}

pub(crate) fn run(shared: &Shared, tables: &Tables) {
    loop {
        let mut state = shared.state.lock();
        shared.wake_reader.wait_while(&mut state, |state| {
            state.is_running() && state.reads.is_empty()
        });
        let Some(read) = state.reads.pop_front() else {
            return;
        };
        drop(state);
        // A failed read changes nothing, so it fails its own call and the store carries on.
        let keys = serve(shared, tables, read).map_err(|error| from_io(&shared.path, error));
        let waiter = shared.state.lock().awaiting_read.take_oldest(1);
        waiter.answer(keys);
    }
}

fn serve(shared: &Shared, tables: &Tables, read: Read) -> io::Result<Vec<Key>> {
    let needs = match read {
        Read::Records(needs) => needs,
        Read::Page { prefix, after } => {
            let keys = tables.keys(&prefix, after.as_deref()).take(PAGE_KEYS);
            keys.map(|key| Ok((key?, Part::Head)))
                .collect::<io::Result<_>>()?
        }
    };
    needs
        .into_iter()
        .map(|(key, part)| load(shared, tables, &key, part))
        .collect()
}

/// Brings `part` of `key` into the cache, and pins it.
///
/// The pin comes before the read. A write that overtakes the read therefore stays in the entry,
/// where the stale result cannot replace it.
pub(crate) fn load(shared: &Shared, tables: &Tables, key: &str, part: Part) -> io::Result<Key> {
    let mut state = shared.state.lock();
    let (pinned, (has_head, has_part)) = state.cache.pin(key, |entry| {
        let has_part = match &part {
            Part::Head => true,
            Part::Field(name) => entry.field(name).is_some(),
            Part::AllFields => entry.fields().is_some(),
        };
        (entry.head().is_some(), has_part || !entry.may_have_fields())
    });
    state.cache.trim(TRIM_STEPS);
    drop(state);

    if !has_head {
        let head = tables.head(key)?;
        shared
            .state
            .lock()
            .cache
            .pin(key, |entry| entry.fill_head(head));
    }
    match part {
        Part::Field(name) if !has_part => {
            let value = tables.field(key, &name)?;
            shared
                .state
                .lock()
                .cache
                .pin(key, |entry| entry.fill_field(name, value));
        }
        Part::AllFields if !has_part => {
            let fields = tables.fields(key)?;
            shared
                .state
                .lock()
                .cache
                .pin(key, |entry| entry.fill_all_fields(fields));
        }
        _ => {}
    }
    Ok(pinned)
}
