//! Holding requests to rules, whichever framework serves them.
//!
//! A request is matched against the rules in force ([`bound`]), which starts an [`Inquiry`]. That
//! reads the body if a guard needs it, draws up a [`bill`], and charges all of it in one call. The
//! result is a [`Refusal`], or a [`Pass`] that makes the refunds and corrections as the response
//! goes out.

mod admission;
mod bill;
mod body;
mod bound;
mod budget;
mod charge;
mod fingerprint;
mod follow;
mod headers;
mod inquiry;
mod policy;
mod reads;
mod refusal;

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use counterstore::stats::Stats;
use counterstore::{Decision, Limit, Limiter, Result, Store};
use futures_util::future::try_join_all;
use http::Request;

use crate::rules::file;
use crate::{RequestHead, Rules, invalid};
use bill::Bill;
use bound::{Bound, NO_PEER};

pub use admission::{Admission, Pass};
pub use inquiry::Inquiry;
pub use reads::Reads;
pub use refusal::{Denial, Refusal};

/// [`Rules`] in force on a store. Clones share them, and so do the layers that are made from it.
///
/// ```no_run
/// use counterstore_rules::{Enforcer, Rules};
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let rules = Rules::load("rules.toml")?;
/// let store = rules.open_store(rules.store().unwrap_or("memory://")).await?;
/// let enforcer = Enforcer::new(&rules, store)?;
/// enforcer.follow("rules.toml")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Enforcer(Arc<ArcSwap<Bound>>);

impl Enforcer {
    /// Enforces `rules`, counting in `store`. It does not touch the store yet.
    pub fn new(rules: &Rules, store: Store) -> Result<Self> {
        Ok(Self(Arc::new(ArcSwap::from_pointee(Bound::new(
            rules, store,
        )?))))
    }

    /// The rules in force now.
    pub fn rules(&self) -> Arc<Rules> {
        self.0.load().rules.clone()
    }

    /// Puts other rules in force. Limits that keep their names keep their usage, and requests in
    /// flight finish under the rules that admitted them.
    ///
    /// Rules that name another store than the first ones did are an error, and change nothing.
    pub fn replace(&self, rules: &Rules) -> Result<()> {
        self.0.store(Arc::new(self.0.load().successor(rules)?));
        Ok(())
    }

    /// [Replaces](Self::replace) the rules with those of the file at `path`, now and within two
    /// seconds of each change, for as long as the enforcer is in use.
    ///
    /// A change is taken once the file has stood still for a second. If it has a mistake, that is
    /// logged and the rules in force stay.
    pub fn follow(&self, path: impl Into<PathBuf>) -> Result<()> {
        let path = path.into();
        let contents = file::contents(&path)?;
        self.replace(&file::parse_file(&path, &contents)?)?;

        let (in_use, enforcer) = (Arc::downgrade(&self.0), Arc::downgrade(&self.0));
        let replace = move |rules: &Rules| {
            let enforcer = enforcer.upgrade().map(Self);
            enforcer.map_or(Ok(()), |enforcer| enforcer.replace(rules))
        };
        follow::start(&path, contents, move || in_use.strong_count() > 0, replace)
    }

    /// From now on, counts in `stats` what each rule and quota admits, and whom it refuses. That
    /// makes no store call on a request. An enforcer keeps to the first statistics that it is given.
    pub fn record_in(&self, stats: &Stats) {
        self.0.load().stats().get_or_init(|| stats.clone());
    }

    /// The [limiter](Rules::limiter) of the limit called `name` in the rules in force, on their store.
    pub fn limiter(&self, name: &str) -> Result<Limiter> {
        let bound = self.0.load();
        bound.rules.limiter(name, bound.store.clone())
    }

    /// How the caller of `request` stands on any route, for a "my usage" endpoint. It charges nothing.
    ///
    /// It covers the quotas in the request's [`Terms`](crate::Terms), and the enforced limits that
    /// give the caller one allowance of their own: not those by `route`, or by nothing.
    pub async fn usage(&self, request: RequestHead<'_>) -> Result<Vec<Limit>> {
        let bound = self.0.load_full();
        let mut bill = Bill::new(&bound, request);
        for index in bound.allowances_of(request) {
            bill.add_limit(index).map_err(|_| invalid(NO_PEER))?;
        }
        bill.add_quotas(None);
        let peeks = (bill.parts.iter()).map(|part| async { bill.call_for(part).peek().await });
        let decisions = try_join_all(peeks).await?;
        Ok(decisions
            .iter()
            .flat_map(Decision::limits)
            .cloned()
            .collect())
    }

    /// The 429 for a denial by a limiter or quota that your own code called, with the same body
    /// and headers as one by a rule.
    pub fn refusal(&self, denial: Decision) -> Refusal {
        Refusal::denied(&self.0.load(), denial, &[])
    }

    /// Finds the rules that apply to `request`. This is an [adapter](crate::adapter)'s first step.
    #[inline]
    pub fn inquire(&self, request: RequestHead<'_>) -> Inquiry {
        Inquiry::new(self.0.load_full(), request)
    }

    /// The first step for a request that has to be converted, and so has no [`RequestHead`] to
    /// [`inquire`](Self::inquire) with yet. `describe` is told what is read by the rules that will
    /// judge the request, even if they are replaced meanwhile. Its request serves for the later steps.
    pub fn inquire_with(
        &self,
        describe: impl FnOnce(&Reads) -> Request<()>,
    ) -> (Inquiry, Request<()>) {
        let bound = self.0.load_full();
        let request = describe(&bound.reads);
        (Inquiry::new(bound, (&request).into()), request)
    }
}
