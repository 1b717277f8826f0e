//! One version of the rules, bound to a store: which of them a request matches, and as whom.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use counterstore::stats::{RuleCounter, Stats};
use counterstore::{DuplicateGuard, Limiter, Result, Store};
use http::HeaderName;
use smallvec::SmallVec;
use tokio::runtime::Handle;

use super::budget::Budget;
use super::fingerprint::{IDEMPOTENCY_KEY, identifying_headers};
use super::policy::Policies;
use super::reads::Reads;
use crate::route::{RouteIndex, method_name};
use crate::rules::{Exemptions, Limit, Rule};
use crate::subject::Subject;
use crate::{By, RequestHead, Rules, Terms, grpc, invalid};

pub(super) const NO_PEER: &str = "the server supplied no peer address; with axum, serve \
    `app.into_make_service_with_connect_info::<counterstore_http::Connection>()`; with tonic, turn \
    on counterstore-http's feature `tonic`; otherwise put a `Connection` in each request's extensions";

/// A rule needs the client's address, and the server supplied none.
pub(super) struct NoPeer;

#[derive(Debug)]
pub(super) struct Bound {
    pub(super) rules: Arc<Rules>,
    pub(super) store: Store,
    lasting: Arc<Lasting>,
    /// One for each of the rules' limits.
    pub(super) limiters: Vec<Limiter>,
    pub(super) policies: Vec<Policies>,
    /// One for each of the rules' duplicates.
    pub(super) guards: Vec<DuplicateGuard>,
    /// One for each limit and then each guard, made when it is first counted.
    counters: Vec<OnceLock<RuleCounter>>,
    pub(super) identifying_headers: Vec<HeaderName>,
    pub(super) reads: Reads,
    /// In the order in which they are charged.
    everywhere: Vec<RuleId>,
    routes: RouteIndex<RuleId>,
}

/// What all the versions of one enforcer's rules share.
struct Lasting {
    /// As the first rules named it.
    store_url: Option<String>,
    budget: Budget,
    /// The one in which the enforcer was made.
    runtime: Option<Handle>,
    stats: OnceLock<Stats>,
}

/// A rule, by its position among those of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RuleId {
    Limit(usize),
    Guard(usize),
}

pub(super) type Matched = SmallVec<[RuleId; 4]>;

impl Bound {
    pub(super) fn new(rules: &Rules, store: Store) -> Result<Self> {
        let lasting = Lasting {
            store_url: rules.store().map(Into::into),
            budget: Budget::default(),
            runtime: Handle::try_current().ok(),
            stats: OnceLock::new(),
        };
        Self::with(rules, store, Arc::new(lasting))
    }

    pub(super) fn successor(&self, rules: &Rules) -> Result<Self> {
        if rules.store().is_some() && rules.store() != self.lasting.store_url.as_deref() {
            return Err(invalid(
                "the rules name another store, which takes a restart; put `store` back to change the rest",
            ));
        }
        Self::with(rules, self.store.clone(), self.lasting.clone())
    }

    fn with(rules: &Rules, store: Store, lasting: Arc<Lasting>) -> Result<Self> {
        let limiter = |limit: &Limit| {
            let mut limiter = (limit.rule.limiter(rules.time_zone()))
                .on_failure(limit.rule.on_store_failure)
                .instances(rules.instances);
            if let Some(lease) = limit.lease {
                limiter = limiter.lease(lease);
            }
            if limit.observe_only {
                limiter = limiter.observe_only();
            }
            limiter.build(store.clone())
        };
        let guard = |rule: &Rule| {
            let mut guard = DuplicateGuard::builder(&rule.name)
                .rate(rule.rates[0])
                .on_failure(rule.on_store_failure)
                .instances(rules.instances);
            if let Some(zone) = rules.time_zone() {
                guard = guard.time_zone(zone.clone());
            }
            guard.build(store.clone())
        };
        let (mut everywhere, mut routes) = (Vec::new(), RouteIndex::default());
        let ids = (0..rules.limits.len())
            .map(RuleId::Limit)
            .chain((0..).map(RuleId::Guard));
        for (rule, id) in rules.all().zip(ids) {
            if rule.routes.is_empty() {
                everywhere.push(id);
            }
            for route in &rule.routes {
                routes.insert(route.clone(), id);
            }
        }
        everywhere.sort_unstable_by_key(|&id| turn(rules, id));
        let identifying_headers = identifying_headers(rules);
        Ok(Self {
            limiters: rules.limits.iter().map(limiter).collect::<Result<_>>()?,
            policies: rules.limits.iter().map(Policies::new).collect(),
            guards: rules
                .duplicates
                .iter()
                .map(|duplicate| guard(&duplicate.rule))
                .collect::<Result<_>>()?,
            counters: rules.all().map(|_| OnceLock::new()).collect(),
            reads: Reads::of(rules, &identifying_headers),
            identifying_headers,
            rules: Arc::new(rules.clone()),
            store,
            lasting,
            everywhere,
            routes,
        })
    }

    pub(super) fn runtime(&self) -> Option<&Handle> {
        self.lasting.runtime.as_ref()
    }

    #[inline]
    pub(super) fn stats(&self) -> &OnceLock<Stats> {
        &self.lasting.stats
    }

    pub(super) fn budget(&self) -> &Budget {
        &self.lasting.budget
    }

    #[inline]
    pub(super) fn rule(&self, id: RuleId) -> &Rule {
        match id {
            RuleId::Limit(index) => &self.rules.limits[index].rule,
            RuleId::Guard(index) => &self.rules.duplicates[index].rule,
        }
    }

    #[inline]
    pub(super) fn counter(&self, id: RuleId, stats: &Stats) -> &RuleCounter {
        let position = match id {
            RuleId::Limit(index) => index,
            RuleId::Guard(index) => self.rules.limits.len() + index,
        };
        self.counters[position].get_or_init(|| stats.rule(&self.rule(id).name))
    }

    /// The rules that apply to `request`, in the order in which they are charged.
    #[inline]
    pub(super) fn matching(&self, request: RequestHead<'_>) -> Matched {
        let (mut matched, rules) = (Matched::new(), &self.rules);
        let exempts = |except: &Exemptions| except.cover(request, &rules.clients, &self.routes);
        if terms(request).is_some_and(|terms| terms.exempt) || exempts(&rules.except) {
            return matched;
        }
        let applies = |id, names_method| {
            (matches!(id, RuleId::Limit(_)) || is_guardable(request, names_method))
                && !exempts(&self.rule(id).except)
        };
        for &id in &self.everywhere {
            if applies(id, false) {
                matched.push(id);
            }
        }
        if !self.routes.is_empty() {
            for &(ref route, id) in self.routes.matching(request) {
                if applies(id, route.method.is_some()) {
                    matched.push(id);
                }
            }
            matched.sort_unstable_by_key(|&id| turn(rules, id));
            matched.dedup();
        }
        matched
    }

    /// The limits under which the caller of `request` has one allowance of their own.
    pub(super) fn allowances_of(&self, request: RequestHead<'_>) -> impl Iterator<Item = usize> {
        let (limits, clients) = (&self.rules.limits, &self.rules.clients);
        let is_exempt = terms(request).is_some_and(|terms| terms.exempt)
            || self.rules.except.cover_caller(request, clients);
        (0..limits.len()).filter(move |&index| {
            let limit = &limits[index];
            let is_own = !limit.by.is_empty() && !limit.by.iter().any(|by| matches!(by, By::Route));
            is_own
                && !is_exempt
                && !limit.observe_only
                && !limit.rule.except.cover_caller(request, clients)
        })
    }

    /// Writes what the request is by each of `by`.
    #[inline]
    pub(super) fn spell(
        &self,
        subject: &mut Subject<'_>,
        by: &[By],
        request: RequestHead<'_>,
    ) -> Result<(), NoPeer> {
        for by in by {
            let found = match by {
                By::Ip => None,
                By::Route => {
                    subject.push_route(
                        method_name(request.method),
                        self.template(request).as_deref(),
                    );
                    continue;
                }
                By::User => request.user().map(|user| subject.push_user(user)),
                By::Header(name) => {
                    let value = request.headers.get(name).filter(|value| !value.is_empty());
                    value.map(|value| subject.push_header(value.as_bytes()))
                }
                By::Key(find) => find(request)
                    .filter(|key| !key.is_empty())
                    .map(|key| subject.push_key(&key)),
            };
            if found.is_none() {
                let clients = &self.rules.clients;
                subject.push_address(clients.address(request).ok_or(NoPeer)?, clients.ipv6_prefix);
            }
        }
        Ok(())
    }

    /// Where no router has named the route, the limits' own routes say the most about it.
    fn template<'a>(&'a self, request: RequestHead<'a>) -> Option<Cow<'a, str>> {
        let of_a_limit = || {
            let mut routes = self.routes.matching(request);
            let (route, _) = routes.find(|(_, id)| matches!(id, RuleId::Limit(_)))?;
            Some(route.template.as_str())
        };
        (request.template().or_else(of_a_limit).map(Cow::from))
            .or_else(|| request.nested_template().map(Cow::from))
    }
}

#[inline]
pub(super) fn terms(request: RequestHead<'_>) -> Option<&Terms> {
    request.extensions.get()
}

/// Redis Cluster charges subjects in turn. One that the client made up comes after its address, so
/// that a refused flood leaves no keys.
fn turn(rules: &Rules, id: RuleId) -> impl Ord + use<> {
    match id {
        RuleId::Limit(index) => (rules.limits[index].is_forgeable(), id),
        RuleId::Guard(_) => (true, id),
    }
}

/// A gRPC body may be a stream that never ends, so only a key can show such a call to be a repeat.
fn is_guardable(request: RequestHead<'_>, names_method: bool) -> bool {
    (names_method || !request.method.is_safe())
        && (!grpc::is_call(request) || request.headers.contains_key(IDEMPOTENCY_KEY))
}

/// Leaves out the store's URL, which may hold a password.
impl std::fmt::Debug for Lasting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lasting").finish_non_exhaustive()
    }
}
