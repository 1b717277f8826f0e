//! Calls on a store in memory, which need no runtime and no allocation.

use std::cell::Cell;

use super::Part;
use super::request::{Answer, Id, MAX_TRIES, Mode, Request, always_outside_the_window};
use crate::Result;

thread_local! {
    static KEYS: Cell<String> = const { Cell::new(String::new()) };
}

/// Lends out this thread's space for keys.
#[inline(always)]
fn with_key_space<T>(work: impl FnOnce(&mut String) -> T) -> T {
    // The space is gone while the thread shuts down; a destructor may still take a limit.
    let mut keys = KEYS.try_with(Cell::take).unwrap_or_default();
    let result = work(&mut keys);
    let _ = KEYS.try_with(|space| space.set(keys));
    result
}

/// Sends any call, or returns `None` if it would have to wait.
#[inline]
pub(super) fn send(parts: &[Part<'_>], id: Option<Id<'_>>, mode: Mode) -> Option<Result<Answer>> {
    let store = parts[0].policy.store.as_sync()?;
    if parts.iter().any(|part| part.policy.loader.is_some()) {
        return None;
    }
    Some(with_key_space(|keys| {
        let mut request = Request::new(parts, id, mode, keys);
        for _ in 0..MAX_TRIES {
            let reply = store.apply_sync(request.list()?)?;
            match request.read(&reply)? {
                Some(answer) => return Ok(answer),
                None => request.correct_windows(reply.now),
            }
        }
        Err(always_outside_the_window())
    }))
}
