//! Waiting for a server to reach a state.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Polls `condition` until it holds, and panics, naming `what`, if it does not within a minute.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    let mut pause = Duration::from_micros(200);
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}
