//! A service's rules, from a file or from code.

mod builder;
mod check;
mod combined;
mod except;
mod explain;
pub(crate) mod file;
mod mistake;
mod names;
mod table;

use std::fmt;
use std::time::Duration;

use counterstore::{Limiter, LimiterBuilder, OnFailure, Rate, Result, Store, TimeZone};

use crate::client::Clients;
use crate::route::{Route, RouteIndex};
use crate::subject::{By, Subject};
use crate::{RequestHead, invalid};
use names::Names;

pub use builder::{DuplicateRule, LimitRule, RulesBuilder};
pub use except::Except;
pub(crate) use except::Exemptions;
pub use explain::Explanation;

/// A service's limits and duplicate guards, and how it knows its clients. They have been checked.
///
/// [`load`](Self::load) reads them from a file, `parse` from its text, and
/// [`builder`](Self::builder) makes them in code.
///
/// ```
/// use counterstore_rules::Rules;
///
/// let rules: Rules = r#"
///     [[limit]]
///     name = "per-ip"
///     by = ["ip", "route"]
///     rate = "100/minute"
/// "#.parse()?;
///
/// let subject = rules.subject("per-ip", &["2001:db8::7", "GET /links/{id}"])?;
/// assert_eq!(subject, "2001:db8::/64|GET /links/*");
/// # Ok::<(), counterstore::Error>(())
/// ```
#[derive(Clone)]
pub struct Rules {
    store: Option<String>,
    pub(crate) time_zone: Option<TimeZone>,
    pub(crate) clients: Clients,
    pub(crate) headers: Headers,
    pub(crate) instances: u32,
    pub(crate) except: Exemptions,
    /// The bytes that the bodies being read for guards may take together.
    pub(crate) max_buffered: usize,
    pub(crate) body_timeout: Duration,
    pub(crate) limits: Vec<Limit>,
    limit_names: Names,
    pub(crate) duplicates: Vec<Duplicate>,
}

/// Which headers tell a client how its limits stand. A denial has `Retry-After` with any of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Headers {
    /// `RateLimit` and `RateLimit-Policy`, as in draft-ietf-httpapi-ratelimit-headers-12.
    #[default]
    Ietf,
    /// The same two as in that draft's version 10, which says `r` and `t` for `a` and `w`.
    Ietf10,
    /// `X-RateLimit-Limit`, `-Remaining` and `-Reset` (in Unix time), for the tightest limit.
    XRateLimit,
    /// No headers.
    None,
}

/// What limits and duplicate guards have in common.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) name: String,
    /// Empty for every route.
    pub(crate) routes: Vec<Route>,
    pub(crate) except: Exemptions,
    pub(crate) rates: Vec<Rate>,
    pub(crate) on_store_failure: OnFailure,
    pub(crate) refund_on_5xx: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub(crate) rule: Rule,
    pub(crate) by: Vec<By>,
    pub(crate) plans: Vec<Plan>,
    plan_names: Names,
    pub(crate) cost: u64,
    pub(crate) lease: Option<Duration>,
    pub(crate) verified: bool,
    pub(crate) observe_only: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) rates: Vec<Rate>,
}

#[derive(Clone, Debug)]
pub(crate) struct Duplicate {
    pub(crate) rule: Rule,
    pub(crate) max_body: usize,
}

impl Rules {
    /// Starts rules in code.
    pub fn builder() -> RulesBuilder {
        RulesBuilder::default()
    }

    /// The URL of the file's `store`, for [`counterstore::open`]. It may hold a password.
    pub fn store(&self) -> Option<&str> {
        self.store.as_deref()
    }

    /// Opens the store at `url` for these rules. If all of them can do without it, by
    /// `on_store_failure` or by only observing, a server that is down is no error: it is
    /// connected to once it is back.
    pub async fn open_store(&self, url: &str) -> Result<Store> {
        let enforced = self.limits.iter().filter(|limit| !limit.observe_only);
        let mut enforced = (enforced.map(|limit| &limit.rule))
            .chain(self.duplicates.iter().map(|duplicate| &duplicate.rule));
        match enforced.any(|rule| rule.on_store_failure == OnFailure::Error) {
            true => counterstore::open(url).await,
            false => counterstore::open_lazy(url).await,
        }
    }

    /// The zone whose midnight ends a day.
    pub fn time_zone(&self) -> Option<&TimeZone> {
        self.time_zone.as_ref()
    }

    /// The limiter of the limit called `name`, which shares its usage with every layer that has
    /// these rules and this store. A store's failure is an error here, whatever the rule says.
    pub fn limiter(&self, name: &str, store: Store) -> Result<Limiter> {
        self.limit(name)?
            .rule
            .limiter(self.time_zone())
            .build(store)
    }

    /// The rates of the limit called `name`.
    pub fn rates(&self, name: &str) -> Result<&[Rate]> {
        Ok(&self.limit(name)?.rule.rates)
    }

    /// The plans of the limit called `name`, each with its rates, for
    /// [`Call::plan`](counterstore::Call::plan).
    pub fn plans(&self, name: &str) -> Result<impl Iterator<Item = (&str, &[Rate])>> {
        let plans = self.limit(name)?.plans.iter();
        Ok(plans.map(|plan| (plan.name.as_str(), plan.rates.as_slice())))
    }

    /// The subject that the limit called `name` charges, given one part for each entry of its `by`.
    ///
    /// | `by` | Part |
    /// |---|---|
    /// | `ip` | any address of the client |
    /// | `route` | the method and the router's template, such as `GET /links/{id}`, or `(unmatched)` |
    /// | `user`, `header:NAME` | the id, or the header's value; `ip:ADDRESS` for a client without one |
    pub fn subject(&self, name: &str, parts: &[impl AsRef<str>]) -> Result<String> {
        let Limit { rule, by, .. } = self.limit(name)?;
        if parts.len() != by.len() {
            return Err(invalid(format!(
                "the limit {:?} is by {by:?}, so it needs {} in that order, and not {}",
                rule.name,
                explain::count(by.len() as u64, "part"),
                parts.len()
            )));
        }
        let mut text = String::new();
        let mut subject = Subject::after(&mut text);
        for (by, part) in by.iter().zip(parts) {
            subject
                .push_typed(by, part.as_ref(), self.clients.ipv6_prefix)
                .map_err(invalid)?;
        }
        subject.finish();
        Ok(text)
    }

    /// Whom a limit by `ip` would charge for `request`, such as `203.0.113.7` or `2001:db8::/64`,
    /// for a limiter that your own code calls. It is `None` if the server supplied no peer address.
    pub fn client<'a>(&self, request: impl Into<RequestHead<'a>>) -> Option<String> {
        let (address, mut text) = (self.clients.address(request.into())?, String::new());
        Subject::after(&mut text).push_address(address, self.clients.ipv6_prefix);
        Some(text)
    }

    /// Each rule's name and route that covers none of `endpoints`, as a misspelt route would not.
    ///
    /// An endpoint is a method and a template, such as `GET /links/{id}`. Statistics list those
    /// that were called, and a test can list all of the router's.
    ///
    /// ```
    /// let rules: counterstore_rules::Rules = r#"
    ///     [[duplicate]]
    ///     name = "clicks"
    ///     route = ["POST /crads", "PUT /cards/{id}"]
    /// "#.parse()?;
    ///
    /// let unused = rules.unused_routes(&["POST /cards", "PUT /cards/{card}"]);
    /// assert_eq!(unused, [("clicks", "POST /crads".to_owned())]);
    /// # Ok::<(), counterstore::Error>(())
    /// ```
    pub fn unused_routes(&self, endpoints: &[impl AsRef<str>]) -> Vec<(&str, String)> {
        let named = self
            .all()
            .flat_map(|rule| (rule.routes.iter()).map(|route| (rule.name.as_str(), route)));
        let named: Vec<_> = named.collect();
        let index: RouteIndex<usize> = named.iter().map(|&(_, it)| it.clone()).zip(0..).collect();
        let mut unused: Vec<_> = named.into_iter().map(Some).collect();
        for endpoint in endpoints.iter().flat_map(|it| Route::parse(it.as_ref())) {
            for &(_, position) in index.covering(&endpoint) {
                unused[position] = None;
            }
        }
        let unused = unused.into_iter().flatten();
        unused
            .map(|(name, route)| (name, route.to_string()))
            .collect()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Rule> {
        let limits = self.limits.iter().map(|limit| &limit.rule);
        limits.chain(self.duplicates.iter().map(|duplicate| &duplicate.rule))
    }

    fn limit(&self, name: &str) -> Result<&Limit> {
        let position = self.limit_names.position(name.trim());
        position
            .map(|position| &self.limits[position])
            .ok_or_else(|| {
                let names: Vec<_> = self.limits.iter().map(|limit| &limit.rule.name).collect();
                invalid(format!(
                    "no limit is called {name:?}; the rules have {names:?}"
                ))
            })
    }
}

impl Rule {
    pub(crate) fn limiter(&self, zone: Option<&TimeZone>) -> LimiterBuilder {
        limiter(&self.name, &self.rates, zone)
    }
}

fn limiter(name: &str, rates: &[Rate], zone: Option<&TimeZone>) -> LimiterBuilder {
    let limiter =
        (zone.cloned().into_iter()).fold(Limiter::builder(name), LimiterBuilder::time_zone);
    rates.iter().copied().fold(limiter, LimiterBuilder::rate)
}

impl Limit {
    /// The rates of the plan called `name`.
    pub(crate) fn plan(&self, name: &str) -> Option<&[Rate]> {
        Some(&self.plans[self.plan_names.position(name)?].rates)
    }

    /// Whether a client can make up its subjects, and so have as many as it likes.
    pub(crate) fn is_forgeable(&self) -> bool {
        !self.verified && self.by.iter().any(|by| matches!(by, By::Header(_)))
    }

    /// What a request on `plan` has to fit: the plan's rates, and the own ones that it leaves.
    pub(crate) fn rates_on(&self, plan: &[Rate]) -> Vec<Rate> {
        if plan == [Rate::UNLIMITED] {
            return Vec::new();
        }
        let is_kept = |own: &&Rate| !plan.iter().any(|rate| rate.shares_meter_with(own));
        let kept = self.rule.rates.iter().filter(is_kept);
        plan.iter().chain(kept).copied().collect()
    }
}

/// Leaves out the store's URL, which may hold a password.
impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules")
            .field("time_zone", &self.time_zone)
            .field("clients", &self.clients)
            .field("headers", &self.headers)
            .field("except", &self.except)
            .field("limits", &self.limits)
            .field("duplicates", &self.duplicates)
            .finish_non_exhaustive()
    }
}
