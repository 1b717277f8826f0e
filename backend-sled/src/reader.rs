//! The thread that loads from the tables what the cache does not know.

use std::io;

use counterstore_core::{Page, Result};

use crate::cache::Key;
use crate::error::catching_panics;
use crate::load::{Load, Loaded, Part};
use crate::shared::Shared;

/// Each page of a scan looks through the unsaved keys. With more than this, it asks to save them.
const MANY_UNSAVED: usize = 20_000;

pub(crate) fn run(shared: &Shared) {
    loop {
        let mut state = shared.lock();
        let wake = &shared.wake_reader;
        wake.wait_while(&mut state, |state| !state.closing && state.loads.is_empty());
        let Some((load, ticket)) = state.loads.pop_front() else {
            return;
        };
        let is_wanted = !state.awaiting_load.oldest_is_gone();
        drop(state);
        let mut loaded = Loaded::default();
        // Under overload, serving callers who have given up would make all later ones give up too.
        let result = match load {
            _ if !is_wanted => Ok(()),
            Load::Records(needs) => {
                let each = needs.iter().map(|(key, part)| record(shared, key, part));
                let pins = catching_panics(|| each.collect());
                let pins = pins.map_err(|error| shared.report(error));
                pins.map(|pins| loaded.pins = pins)
            }
            Load::Page { prefix, after } => {
                page(shared, &prefix, after.as_deref()).map(|page| loaded.page = page)
            }
        };
        let waiter = shared.lock().awaiting_load.take(ticket);
        // A failed read changes nothing, so it fails its own call and the store carries on.
        waiter.answer(result.map(|()| loaded));
    }
}

/// Brings `part` of `key` into the cache, and pins it.
///
/// The pin comes before the read. A write that overtakes the read therefore stays in the entry,
/// where the stale result cannot replace it.
fn record(shared: &Shared, key: &str, part: &Part) -> io::Result<Key> {
    let mut state = shared.lock();
    let (pinned, (has_head, has_part)) = state.cache.pin(key, |entry| {
        let has_part = match part {
            Part::Head => true,
            Part::Field(name) => entry.field(name).is_some(),
            Part::AllFields => entry.fields().is_some(),
        };
        (entry.is_known(), has_part)
    });
    state.cache.trim();
    if has_head && has_part {
        return Ok(pinned);
    }
    let tables = state.tables.clone();
    drop(state);

    let head = if has_head { None } else { tables.head(key)? };
    let (_, is_hash) = shared.lock().cache.pin(key, |entry| {
        entry.fill_head(head.as_ref());
        entry.is_hash()
    });
    match part {
        Part::Field(name) if is_hash => {
            let value = tables.field(key, name)?;
            let cache = &mut shared.lock().cache;
            cache.pin(key, |entry| entry.fill_field(name, value));
        }
        Part::AllFields if is_hash => {
            let fields = tables.fields(key)?;
            let cache = &mut shared.lock().cache;
            cache.pin(key, |entry| entry.fill_all_fields(fields));
        }
        _ => {}
    }
    Ok(pinned)
}

/// Lists the tables' next keys and the unsaved ones among them. It leaves the cache as it is.
fn page(shared: &Shared, prefix: &str, after: Option<&str>) -> Result<Page> {
    let mut state = shared.lock();
    // Taken together, so that a key on its way to a table is found in one place or the other.
    let tables = state.tables.clone();
    let unsaved = state.cache.log.unsaved().iter();
    let unsaved = unsaved.filter(|key| key.starts_with(prefix) && after < Some(key));
    let mut unsaved: Vec<Key> = unsaved.cloned().collect();
    if state.cache.log.unsaved().len() > MANY_UNSAVED {
        shared.request_checkpoint(&mut state);
    }
    drop(state);

    let now = shared.now()?;
    let stored = catching_panics(|| tables.page(prefix, after, now));
    let Page { mut keys, next } = stored.map_err(|error| shared.report(error))?;
    unsaved.retain(|key| next.as_deref().is_none_or(|last| **key <= *last));
    if !unsaved.is_empty() {
        keys.extend(unsaved.iter().map(|key| key.to_string()));
        keys.sort_unstable();
        keys.dedup();
        let state = shared.lock();
        keys.retain(|key| state.cache.is_live(key, now) != Some(false));
    }
    Ok(Page { keys, next })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_read_for_a_caller_who_has_gone() {
        let shared = Shared::without_threads();
        let ask_for = |key: &str| {
            let mut state = shared.lock();
            let (wait, ticket) = (state.awaiting_load.join(), state.awaiting_load.ticket());
            let load = Load::Records(vec![(key.into(), Part::Head)]);
            state.loads.push_back((load, ticket));
            wait
        };
        let _kept = ask_for("kept");
        drop(ask_for("dropped"));

        shared.begin_closing();
        run(&shared);

        let cache = &shared.lock().cache;
        let is_loaded = |key| cache.is_live(key, 0).is_some();
        assert_eq!(["kept", "dropped"].map(is_loaded), [true, false]);
    }
}
