//! Who is using how much of a limiter or a quota.
//!
//! ```
//! use counterstore::Limiter;
//!
//! # #[tokio::main]
//! # async fn main() -> counterstore::Result<()> {
//! let store = counterstore::open("memory://").await?;
//! let api = Limiter::builder("api").rate("10/1h").build(store)?;
//! for (subject, cost) in [("alice", 3), ("bob", 10), ("carol", 7)] {
//!     assert!(api.call(subject).cost(cost).take().await?.allowed());
//! }
//!
//! let top = api.usage().top(2).await?;
//! assert_eq!((&*top[1].subject, top[1].fullest().used), ("carol", 7));
//! assert_eq!(api.usage().blocked().top(100).await?.len(), 1);
//! # Ok(())
//! # }
//! ```

mod read;
mod subject;
mod top;
mod walk;

use std::collections::HashSet;
use std::future::ready;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;

use futures_util::{Stream, TryStreamExt, stream};

use crate::policy::Policy;
use crate::{Error, Result};
use top::Top;
use walk::Walk;

pub use subject::{LimitUsage, SubjectUsage};

/// A look at the subjects of a [limiter](crate::Limiter::usage) or [quota](crate::Quota::usage).
///
/// It lists the store's keys and reads them in batches, so it takes time in proportion to their
/// number. It changes nothing, and is no snapshot: a subject that comes or goes meanwhile may be
/// missing.
///
/// Usage is measured against the limiter's own rates, since the store does not know a subject's
/// plan. A quota shows the balances that are loaded, and loads none.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is read until `top` or `stream` is called"]
pub struct Usage<'a> {
    policy: &'a Policy,
    only_blocked: bool,
}

impl<'a> Usage<'a> {
    pub(crate) fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            only_blocked: false,
        }
    }

    /// Keeps only the subjects that would be refused now, even at a cost of 1.
    pub fn blocked(self) -> Self {
        Self {
            only_blocked: true,
            ..self
        }
    }

    /// The `count` subjects that have used the largest share of a limit, fullest first. It holds
    /// that many in memory, and one batch.
    pub async fn top(self, count: usize) -> Result<Vec<SubjectUsage>> {
        let mut top = Top::new(count);
        let mut subjects = pin!(self.with_repeats());
        while let Some(subject) = subjects.try_next().await? {
            top.offer(subject);
        }
        Ok(top.into_fullest_first())
    }

    /// Every subject that has usage, once, in no stated order. The stream ends after an error.
    ///
    /// A store may list a key twice, so this keeps an eight-byte hash of each subject given.
    pub fn stream(self) -> impl Stream<Item = Result<SubjectUsage>> + Send + Unpin + 'a {
        let (hasher, mut given) = (RandomState::new(), HashSet::new());
        let is_new = move |usage: &SubjectUsage| ready(given.insert(hasher.hash_one(usage.id())));
        Box::pin(self.with_repeats().try_filter(is_new))
    }

    fn with_repeats(self) -> impl Stream<Item = Result<SubjectUsage>> + Send + 'a {
        let batches = stream::try_unfold(Walk::new(self.policy), move |mut walk| async move {
            let Some(batch) = walk.next_batch().await? else {
                return Ok::<_, Error>(None);
            };
            let subjects = read::subjects(self.policy, &batch).await?.into_iter();
            let wanted = subjects.filter(move |usage| !self.only_blocked || usage.is_blocked());
            Ok(Some((stream::iter(wanted.map(Ok::<_, Error>)), walk)))
        });
        batches.try_flatten()
    }
}
