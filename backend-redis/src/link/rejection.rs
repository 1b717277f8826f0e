//! What it means for a batch when Redis answers with an error.

use counterstore_core::{Error, ErrorKind};

use super::Retry;
use crate::address::Address;
use crate::connection::refusal;

pub(super) enum Rejection {
    Retry(Retry),
    /// The server has lost its scripts.
    NoScript,
    /// The server is no longer a primary.
    Demoted(Error),
    NotApplied(Error),
    OutcomeUnknown(Error),
}

impl Rejection {
    /// For an error in place of the script's reply. `shared` says that the batch had several lists.
    pub(super) fn of_call(code: &str, details: &str, server: &Address, shared: bool) -> Self {
        let message = format!("{code} {details}");
        let target = details.split_once(' ').and_then(|(_slot, target)| {
            let (host, port) = target.rsplit_once(':')?;
            Some(server.neighbour(host, port.parse().ok()?))
        });
        match (code, target) {
            ("NOSCRIPT", _) => Self::NoScript,
            ("MOVED", Some(target)) => Self::Retry(Retry::Moved(target)),
            // Redis 6.2 sends ASK if any one key has left, while other lists' keys may not have.
            ("ASK" | "TRYAGAIN", _) if shared => Self::Retry(Retry::Alone),
            ("ASK", Some(target)) => Self::Retry(Retry::Ask(target)),
            ("TRYAGAIN", _) => Self::Retry(Retry::Later),
            ("OOM" | "READONLY" | "NOPERM" | "CROSSSLOT", _) => {
                Self::before_any_write(&message, server, shared)
            }
            (
                "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "NOAUTH"
                | "NOREPLICAS",
                _,
            ) => Self::NotApplied(refusal(server, message)),
            _ => Self::OutcomeUnknown(refusal(server, message)),
        }
    }

    /// For a command that failed while nothing had been written. Inside a script, Redis 6.2 puts
    /// words of its own before the error's code.
    pub(super) fn before_any_write(message: &str, server: &Address, shared: bool) -> Self {
        if message.contains("READONLY ") {
            Self::Demoted(refusal(server, message))
        } else if shared {
            Self::Retry(Retry::Alone)
        } else if message.contains("OOM command not allowed") {
            let problem = format!("Redis at {server} has reached its maxmemory");
            Self::NotApplied(Error::new(ErrorKind::Full, problem))
        } else {
            Self::NotApplied(refusal(server, message))
        }
    }
}
