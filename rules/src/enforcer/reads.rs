//! What the rules read of a request, for a framework whose requests have to be converted.

use foldhash::HashSet;
use http::HeaderName;
use http::header::CONTENT_TYPE;

use super::fingerprint::IDEMPOTENCY_KEY;
use crate::{By, Rules};

/// Which headers some rules read, and whether they read the route. What they do not read can be
/// left out of a [description](crate::Enforcer::inquire_with).
#[derive(Debug)]
pub struct Reads {
    headers: HashSet<Box<str>>,
    template: bool,
    /// A closure may read anything.
    everything: bool,
}

impl Reads {
    /// `identifying` are the headers by which a guard tells callers apart.
    pub(super) fn of(rules: &Rules, identifying: &[HeaderName]) -> Self {
        let all_by = || rules.limits.iter().flat_map(|limit| &limit.by);
        let others = [rules.clients.header.clone(), CONTENT_TYPE, IDEMPOTENCY_KEY];
        let headers = identifying.iter().chain(&others);
        Self {
            headers: headers.map(|name| name.as_str().into()).collect(),
            template: rules.except.has_routes()
                || (rules.all()).any(|rule| !rule.routes.is_empty() || rule.except.has_routes())
                || all_by().any(|by| matches!(by, By::Route)),
            everything: all_by().any(|by| matches!(by, By::Key(_))),
        }
    }

    /// Whether they read the header with this name, which is in lower case.
    pub fn header(&self, name: &str) -> bool {
        self.everything || self.headers.contains(name)
    }

    /// Whether they read the [`RouteTemplate`](crate::RouteTemplate).
    pub fn template(&self) -> bool {
        self.everything || self.template
    }
}
