//! The thread that loads from sled what the cache does not know.

use std::io;

use counterstore_core::{List, Op};

use crate::batch::Key;
use crate::disk::Tables;
use crate::error::from_io;
use crate::shared::Shared;

/// How many of sled's keys one page of a scan visits.
const PAGE_KEYS: usize = 1000;

/// A page also ends at this weight, since its records are all in memory at once.
const PAGE_WEIGHT: usize = 4 << 20;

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

/// Records that stay in the cache for as long as this is held.
#[derive(Clone, Default)]
pub(crate) struct Loaded {
    pub(crate) keys: Vec<Key>,
    /// After a page that is not the last, where the next one starts.
    pub(crate) next: Option<String>,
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
        let is_wanted = !state.awaiting_read.oldest_is_gone();
        drop(state);
        // Under overload, serving callers who have given up would make all later ones give up too.
        let loaded = match read {
            _ if !is_wanted => Ok(Loaded::default()),
            Read::Records(needs) => load_records(shared, tables, needs),
            Read::Page { prefix, after } => load_page(shared, tables, &prefix, after.as_deref()),
        };
        let mut state = shared.state.lock();
        state.reads_done += 1;
        let waiter = state.awaiting_read.take_oldest(1);
        drop(state);
        // A failed read changes nothing, so it fails its own call and the store carries on.
        waiter.answer(loaded.map_err(|error| from_io(&shared.path, error)));
    }
}

fn load_records(
    shared: &Shared,
    tables: &Tables,
    needs: Vec<(String, Part)>,
) -> io::Result<Loaded> {
    let load = |(key, part): (String, Part)| load(shared, tables, &key, part);
    let keys = needs.into_iter().map(load).collect::<io::Result<_>>()?;
    Ok(Loaded { keys, next: None })
}

fn load_page(
    shared: &Shared,
    tables: &Tables,
    prefix: &str,
    after: Option<&str>,
) -> io::Result<Loaded> {
    let (mut page, mut weight) = (Loaded::default(), 0);
    for key in tables.keys(prefix, after) {
        let key = key?;
        page.keys.push(load(shared, tables, &key, Part::Head)?);
        let mut state = shared.state.lock();
        weight += state.cache.pin(&key, |entry| entry.weight()).1;
        if page.keys.len() == PAGE_KEYS || weight >= PAGE_WEIGHT {
            page.next = Some(key);
            break;
        }
    }
    Ok(page)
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use counterstore_core::CounterStore;
    use futures_util::FutureExt;

    use super::*;
    use crate::SledStore;
    use crate::disk::Disk;

    #[test]
    fn nothing_is_read_for_a_caller_who_has_gone() {
        let directory = tempfile::tempdir().unwrap();
        let disk = Disk::open(directory.path(), Duration::ZERO, &|| false).unwrap();
        let shared = Arc::new(Shared::new(&SledStore::builder(directory.path())));
        let store = SledStore::new(shared.clone());
        let mut calls = vec![store.get("kept"), store.get("dropped")];
        let waiting = calls.iter_mut().all(|call| call.now_or_never().is_none());
        calls.pop();

        shared.begin_closing();
        run(&shared, &disk.tables);
        shared.finish();

        assert!(waiting);
        let cache = &mut shared.state.lock().cache;
        let is_loaded = |key| cache.pin(key, |entry| entry.head().is_some()).1;
        assert_eq!(["kept", "dropped"].map(is_loaded), [true, false]);
    }
}
