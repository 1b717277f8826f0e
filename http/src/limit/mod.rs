//! The layer that enforces rules.

mod admission;
mod body;
mod denial;
mod headers;
mod judge;
mod matching;
mod service;

use std::fmt;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use counterstore::{DuplicateGuard, Limiter, Result, Store};
use tower_layer::Layer;

use crate::client::Clients;
use crate::rules::{Duplicate, Limit, Rule};
use crate::{Headers, Rules};
use headers::Policy;

pub use denial::Denial;
pub use service::{LimitFuture, LimitService};

/// Holds requests to the limits and duplicate guards of some [`Rules`].
///
/// All the rules that match a request are charged together, or none is. A request over a limit
/// gets 429 and a duplicate gets 409, and neither reaches the service.
///
/// ```
/// use axum::{Router, routing::get};
/// use counterstore_http::{By, LimitLayer, LimitRule, Rules};
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let rules = Rules::builder()
///     .limit(LimitRule::new("per-ip", [By::Ip]).rate("10/s burst 20"))
///     .build()?;
/// let limits = LimitLayer::new(&rules, counterstore::open("memory://").await?)?;
///
/// let app: Router = Router::new().route("/", get(|| async { "hello" })).layer(limits);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct LimitLayer(Arc<Enforcer>);

impl LimitLayer {
    /// Enforces `rules`, counting in `store`. It does not touch the store yet.
    pub fn new(rules: &Rules, store: Store) -> Result<Self> {
        let mut meters = Vec::new();
        let mut add_meters = |rule: &Rule, advertised: bool| {
            let first = meters.len();
            meters.extend(rule.rates.iter().map(|rate| Meter {
                rule: rule.name.clone(),
                refund_on_5xx: rule.refund_on_5xx,
                policy: advertised.then(|| Policy::new(rule, rate)),
            }));
            first
        };

        let mut limits = Vec::new();
        for limit in &rules.limits {
            let limiter = limit
                .rule
                .limiter(rules.time_zone())
                .on_failure(limit.rule.on_store_failure);
            limits.push(Bound {
                counter: limiter.build(store.clone())?,
                first_meter: add_meters(&limit.rule, !limit.observe_only),
                spec: limit.clone(),
            });
        }
        let mut guards = Vec::new();
        for duplicate in &rules.duplicates {
            let rule = &duplicate.rule;
            let mut guard = DuplicateGuard::builder(&rule.name)
                .rate(rule.rates[0])
                .on_failure(rule.on_store_failure);
            if let Some(zone) = rules.time_zone() {
                guard = guard.time_zone(zone.clone());
            }
            guards.push(Bound {
                counter: guard.build(store.clone())?,
                first_meter: add_meters(rule, false),
                spec: duplicate.clone(),
            });
        }
        Ok(Self(Arc::new(Enforcer {
            in_memory: store.as_sync().is_some(),
            store,
            clients: rules.clients.clone(),
            headers: rules.headers,
            limits,
            guards,
            meters,
            on_denial: OnDenial(Arc::new(|denial| denial.problem())),
        })))
    }

    /// Replaces the response to a denied request. `Retry-After` and the limits' headers are still
    /// added, and it still counts as a denial.
    #[must_use]
    pub fn on_denial<R: IntoResponse>(
        mut self,
        respond: impl Fn(&Denial<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).on_denial =
            OnDenial(Arc::new(move |denial| respond(denial).into_response()));
        self
    }
}

impl<S> Layer<S> for LimitLayer {
    type Service = LimitService<S>;

    fn layer(&self, inner: S) -> LimitService<S> {
        LimitService {
            inner,
            enforcer: self.0.clone(),
        }
    }
}

/// Rules, bound to a store.
#[derive(Clone, Debug)]
struct Enforcer {
    store: Store,
    in_memory: bool,
    clients: Clients,
    headers: Headers,
    limits: Vec<BoundLimit>,
    guards: Vec<BoundGuard>,
    /// One for each rate of each rule.
    meters: Vec<Meter>,
    on_denial: OnDenial,
}

#[derive(Clone, Debug)]
struct Bound<Spec, Counter> {
    spec: Spec,
    counter: Counter,
    /// Where its rates start among the enforcer's meters.
    first_meter: usize,
}

type BoundLimit = Bound<Limit, Limiter>;
type BoundGuard = Bound<Duplicate, DuplicateGuard>;

#[derive(Clone, Debug)]
struct Meter {
    rule: String,
    refund_on_5xx: bool,
    /// `None` for what clients are not told of: guards, and limits that only observe.
    policy: Option<Policy>,
}

#[derive(Clone)]
struct OnDenial(Arc<dyn Fn(&Denial<'_>) -> Response + Send + Sync>);

impl fmt::Debug for OnDenial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnDenial").finish_non_exhaustive()
    }
}
