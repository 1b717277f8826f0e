//! Giving back, or correcting, what a call was charged.

mod format;
mod ledger;
mod reservation;
mod settlement;

use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use crate::entry::Entry;
use crate::lease::Hold;
use crate::policy::Policy;
use crate::{Clock, CounterStore, Decision, Result, Store, SystemClock, UnixMillis, invalid};
use ledger::Ledger;

pub use reservation::Reservation;
pub use settlement::Settlement;

/// Proof of an admitted charge, from [`Call::reserve`](crate::Call::reserve).
///
/// It corrects that charge at most once, however many copies of it exist, so a settlement that
/// failed can be repeated. It gives back only to the window that it charged. An excess is recorded
/// even after that window has ended.
///
/// It can be serialised, so that a queue's consumer can settle. From then on, or if its call had
/// an id, it ends a day after the charge, unless the builder's `receipt_ttl` says otherwise. It is
/// not signed and holds the subject: keep it inside your own systems.
///
/// A receipt settles in the store that charged it. The store that its methods are given serves a
/// receipt that was deserialised, or whose own store has been closed.
///
/// ```
/// use counterstore::Limiter;
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let store = counterstore::open("memory://").await?;
/// let tokens = Limiter::builder("tokens").rate("10000/1h").build(store.clone())?;
///
/// if let (_, Some(receipt)) = tokens.call("alice").cost(1000).reserve().await? {
///     receipt.settle(&store, 340).await?;
/// }
/// assert_eq!(tokens.call("alice").peek().await?.remaining(), 9660);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Receipt {
    shared: Arc<Shared>,
    /// A bit for each entry that [`only`](Self::only) kept, or `None` for the whole receipt.
    kept: Option<u128>,
}

/// What the clones of a receipt have in common.
#[derive(Debug)]
struct Shared {
    /// No more than a call has meters, which is as many as `kept` has bits.
    entries: Vec<Entry>,
    /// How many calls were joined.
    parts: usize,
    /// It was charged to the stand-in of its store.
    local: bool,
    /// `None` if it was deserialised.
    origin: Option<Origin>,
    ledger: Mutex<Ledger>,
}

#[derive(Debug)]
struct Origin {
    /// Weak, so that a receipt that is kept does not keep a directory locked.
    store: Weak<dyn CounterStore>,
    /// The store's time of the charge.
    charged_at: UnixMillis,
    /// When the reply came, if the store's outcomes can be unknown.
    answered_at: Option<Instant>,
    hold: Option<Arc<Hold>>,
}

impl Receipt {
    #[inline]
    pub(crate) fn new(
        policy: &Policy,
        decision: &Decision,
        entries: Vec<Entry>,
        parts: usize,
    ) -> Self {
        // A replay hands the same receipt out again.
        let has_copies = entries.iter().any(|entry| entry.id_key.is_some());
        let shared = Arc::new(Shared {
            ledger: Ledger::new(has_copies).into(),
            entries,
            parts,
            local: decision.is_local(),
            origin: Some(Origin {
                store: Arc::downgrade(&policy.store),
                charged_at: decision.0.reply.now(),
                answered_at: (!policy.is_in_memory).then(Instant::now),
                hold: decision.hold().cloned(),
            }),
        });
        Self { shared, kept: None }
    }

    /// A receipt for only some of the call's limits, or `None` if `keep` accepts none. It is
    /// given each one's position in [`Decision::limits`](crate::Decision::limits).
    ///
    /// Refunding it leaves the call's operation id in use.
    pub fn only(&self, mut keep: impl FnMut(usize) -> bool) -> Option<Self> {
        let kept = self.entries().filter(|(_, entry)| keep(entry.limit));
        let kept = kept.fold(0, |bits, (index, _)| bits | 1 << index);
        (kept != 0).then(|| Self {
            shared: self.shared.clone(),
            kept: Some(kept),
        })
    }

    /// Gives the whole charge back, and frees the call's operation id.
    ///
    /// What no longer counts cannot be given back: a window that has ended, or the part of a token
    /// bucket's charge that has drained.
    pub async fn refund(&self, store: &Store) -> Result<Settlement> {
        settlement::settle(self, store, |_| 0).await
    }

    /// Changes the cost to `actual`. More than was reserved records the excess, even past the limit.
    /// A place under `at once` is released.
    ///
    /// Of joined calls it changes those that were given a [cost](crate::Call::cost), so a limit on
    /// requests keeps its 1 beside a limit on tokens. If none was given one, it changes all.
    pub async fn settle(&self, store: &Store, actual: u64) -> Result<Settlement> {
        if self.has_different_costs(|_| true) {
            return Err(invalid(
                "the receipt holds different costs, which one amount cannot settle; use settle_parts",
            ));
        }
        settlement::settle(self, store, self.one_amount(actual)).await
    }

    /// Changes the cost of each of the joined calls to its own amount, in one store call. `actual`
    /// has an amount for every call, in the order in which they were joined.
    pub async fn settle_parts(&self, store: &Store, actual: &[u64]) -> Result<Settlement> {
        let (parts, amounts) = (self.shared.parts, actual.len());
        if amounts != parts {
            return Err(invalid(format!(
                "the receipt is for {parts} joined calls, and was given {amounts} amounts"
            )));
        }
        settlement::settle(self, store, |entry| actual[entry.part]).await
    }

    /// Whether the `chosen` entries were given costs that one amount cannot stand for.
    fn has_different_costs(&self, chosen: impl Fn(&Entry) -> bool) -> bool {
        let entries = self.entries().map(|(_, entry)| entry);
        let weighted = entries.filter(|entry| entry.weighted && !entry.is_place() && chosen(entry));
        let mut costs = weighted.map(|entry| entry.cost);
        let first = costs.next();
        costs.any(|cost| Some(cost) != first)
    }

    /// What each entry comes to when the receipt is settled at `actual`.
    fn one_amount(&self, actual: u64) -> impl Fn(&Entry) -> u64 + use<> {
        let some_are_weighted = self.entries().any(|(_, entry)| entry.weighted);
        move |entry| match some_are_weighted && !entry.weighted {
            true => entry.cost,
            false => actual,
        }
    }

    /// Its entries, each with its index among the shared ones.
    fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let is_kept = |index: usize| self.kept.is_none_or(|bits| bits >> index & 1 == 1);
        let entries = self.shared.entries.iter().enumerate();
        entries.filter(move |&(index, _)| is_kept(index))
    }

    /// The store's time, as far as we know. Unless that clock has stepped back, this is not ahead
    /// of it for a receipt that stayed in its process.
    fn store_time(&self) -> UnixMillis {
        let Some(origin) = &self.shared.origin else {
            return SystemClock.now();
        };
        let elapsed = origin.answered_at.map(|then| then.elapsed().as_millis());
        origin.charged_at + elapsed.unwrap_or(0) as i64
    }
}

/// Receipts are equal if they are for the same charges.
impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        let charges = |receipt| Self::entries(receipt).map(|(_, entry)| (&entry.key, entry.ticket));
        charges(self).eq(charges(other))
    }
}

impl Eq for Receipt {}
