//! What it means for a batch when Redis answers with an error.

use counterstore_core::{Error, ErrorKind};
use redis::ServerError;

use super::Retry;
use crate::address::Address;
use crate::errors::refusal;

pub(super) enum Rejection {
    Retry(Retry),
    /// The server has lost its scripts.
    NoScript,
    /// The server is no longer a primary, or the login has lapsed: the connection must be replaced.
    Demoted(Error),
    NotApplied(Error),
    OutcomeUnknown(Error),
}

impl Rejection {
    /// `shared` says that the batch had several lists.
    pub(super) fn of(error: &ServerError, server: &Address, shared: bool) -> Self {
        let (code, details) = (error.code(), error.details().unwrap_or_default());
        let refused = refusal(server, error);
        let target = details.split_once(' ').and_then(|(_slot, target)| {
            let (host, port) = target.rsplit_once(':')?;
            server.neighbour(host, port.parse().ok()?)
        });
        match (cause(code, details), target) {
            ("NOSCRIPT", _) => Self::NoScript,
            ("CROSSSLOT", _) => Self::Retry(Retry::BySlot),
            ("MOVED", Some(target)) => Self::Retry(Retry::Moved(target)),
            // Redis 6.2 sends ASK if any one key has left, while other lists' keys may not have.
            ("ASK" | "TRYAGAIN" | "OOM" | "NOPERM" | "MISCONF" | "NOREPLICAS", _) if shared => {
                Self::Retry(Retry::Alone)
            }
            ("ASK", Some(target)) => Self::Retry(Retry::Ask(target)),
            ("TRYAGAIN", _) => Self::Retry(Retry::Later),
            ("OOM", _) => Self::NotApplied(Error::new(
                ErrorKind::Full,
                format!("Redis at {server} has reached its maxmemory"),
            )),
            ("READONLY" | "NOAUTH", _) => Self::Demoted(refused),
            (
                "ASK" | "BUSY" | "CLUSTERDOWN" | "MOVED" | "LOADING" | "MASTERDOWN" | "MISCONF"
                | "NOPERM" | "NOREPLICAS",
                _,
            ) => Self::NotApplied(refused),
            _ => Self::OutcomeUnknown(refused),
        }
    }
}

/// The error's code, if it proves that nothing was written.
///
/// Of the errors from inside a script, only these four do: they stop its first write or none.
/// Redis may report them as `ERR`, with the code at the start of the text or, in 6.2, after a dash.
fn cause<'a>(code: &'a str, details: &str) -> &'a str {
    if !details.contains("user_script") {
        // Some proxies put their own code first.
        return match details.starts_with("CROSSSLOT") {
            true => "CROSSSLOT",
            false => code,
        };
    }
    ["OOM", "READONLY", "MISCONF", "NOREPLICAS"]
        .into_iter()
        .find(|&known| {
            known == code || details.starts_with(known) || details.contains(&format!(" -{known} "))
        })
        .unwrap_or("ERR")
}
