//! The requests that rules leave alone.

use std::collections::BTreeSet;

use percent_encoding::percent_decode;

use super::mistake::{Checked, each};
use crate::RequestHead;
use crate::client::Clients;
use crate::networks::{Networks, parse_network};
use crate::route::{Route, RouteIndex};

/// Requests to leave alone: an `except` of a rules file. Any one entry that matches exempts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Except {
    pub(super) routes: Vec<String>,
    pub(super) networks: Vec<String>,
    pub(super) users: Vec<String>,
}

impl Except {
    /// No requests yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a route, such as `GET /ping`.
    pub fn route(mut self, route: &str) -> Self {
        self.routes.push(route.into());
        self
    }

    /// Adds clients, as an address or a network.
    pub fn ip(mut self, network: &str) -> Self {
        self.networks.push(network.into());
        self
    }

    /// Adds a [`User`](crate::User), by its id.
    pub fn user(mut self, id: &str) -> Self {
        self.users.push(id.into());
        self
    }

    pub(super) fn check(&self) -> Checked<Exemptions> {
        self.read().map_err(|mistake| mistake.within("except"))
    }

    fn read(&self) -> Checked<Exemptions> {
        let routes = each("route", &self.routes, |text| {
            let route = Route::parse_in_rule(text)?;
            if route.covers_everything() {
                return Err(format!("{route} would exempt every request; narrow it"));
            }
            Ok(route)
        })?;
        let networks = each("ip", &self.networks, |text| match parse_network(text) {
            None => Err(format!(
                "{text:?} is not an address or a network, such as 10.0.0.0/8"
            )),
            Some(network) if network.prefix_len() == 0 => Err(format!(
                "{network} would exempt every client; list your own networks"
            )),
            Some(network) => Ok(network),
        })?;
        let users = each("user", &self.users, |id| match id.trim() {
            "" => Err("a user's id cannot be empty; remove the entry".into()),
            id => Ok(id.to_owned()),
        })?;
        Ok(Exemptions {
            routes: routes.into_iter().map(|route| (route, ())).collect(),
            networks: Networks::new(networks),
            users: users.into_iter().collect(),
        })
    }
}

/// An [`Except`] that has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Exemptions {
    pub(super) routes: RouteIndex<()>,
    pub(super) networks: Networks,
    pub(super) users: BTreeSet<String>,
}

impl Exemptions {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.routes.is_empty() && self.networks.is_empty() && self.users.is_empty()
    }

    pub(crate) fn has_routes(&self) -> bool {
        !self.routes.is_empty()
    }

    /// `named` are the routes of all the rules.
    #[inline]
    pub(crate) fn cover<T>(
        &self,
        request: RequestHead<'_>,
        clients: &Clients,
        named: &RouteIndex<T>,
    ) -> bool {
        !self.is_empty()
            && (self.cover_route(request, named) || self.cover_caller(request, clients))
    }

    pub(crate) fn cover_caller(&self, request: RequestHead<'_>, clients: &Clients) -> bool {
        let is_listed = |address| self.networks.contain(address);
        request.user().is_some_and(|user| self.users.contains(user))
            || !self.networks.is_empty() && clients.own_address(request).is_some_and(is_listed)
    }

    /// Whether every request on `route` is exempt.
    pub(super) fn cover_all_of(&self, route: &Route) -> bool {
        self.routes.covering(route).next().is_some()
    }

    fn cover_route<T>(&self, request: RequestHead<'_>, named: &RouteIndex<T>) -> bool {
        self.routes.surely_matches(request, named) && is_plain(request.whole_uri().path())
    }
}

/// Whether every router reads `path` alike. `/%70ing` and `/public/../admin` may reach other
/// handlers than they seem to, and no honest client sends them, so they earn no exemption.
fn is_plain(path: &str) -> bool {
    let is_needless = |escape: &[u8]| {
        let mut decoded = percent_decode(escape);
        decoded
            .next()
            .is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-._/\\".contains(&byte))
    };
    let mut escapes = path.as_bytes().windows(3).filter(|bytes| bytes[0] == b'%');
    !escapes.any(is_needless)
        && !path
            .split(['/', '\\'])
            .any(|segment| segment.starts_with(".."))
}
