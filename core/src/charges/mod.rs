//! The one way by which limiters, quotas and guards reach a store.
//!
//! [`Charges`] mean exactly what a list of [`Op::Charge`](crate::Op::Charge)s means. They differ
//! in form: every part is valid by construction and no key is spelled out, so a store in memory
//! has nothing to check, join or allocate.

mod all_or_nothing;
mod pattern;
mod spelled;
mod subject;

use std::fmt;
use std::pin::Pin;

use crate::bounds::{MAX_COUNT, MAX_NONCE, MAX_OPS};
use crate::driver::{Fault, MeterWrite, unexpected_reply};
use crate::{Charge, Charged, Error, List, Meter, OperationId, Outcome, Reply, Result, UnixMillis};

pub use all_or_nothing::{Meters, charge_all};
pub use pattern::KeyPattern;
pub(crate) use spelled::Spelled;
pub use subject::Subject;

/// A [`Meter`] whose numbers are within the [bounds](crate::bounds).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckedMeter(Meter);

impl CheckedMeter {
    /// Checks `meter`.
    #[inline]
    pub fn new(meter: Meter) -> Result<Self> {
        crate::list::check_meter(&meter).map(|()| Self(meter))
    }

    /// The meter.
    #[inline]
    pub fn get(self) -> Meter {
        self.0
    }
}

/// A [`Charge`] on the key that a pattern and a subject make.
#[derive(Clone, Copy, Debug)]
pub struct SubjectCharge<'a> {
    pattern: &'a KeyPattern,
    subject: &'a Subject<'a>,
    /// Its key is empty.
    charge: Charge<'static>,
}

impl<'a> SubjectCharge<'a> {
    /// Only the low 48 bits of `nonce` count.
    #[inline]
    pub fn new(
        pattern: &'a KeyPattern,
        subject: &'a Subject<'a>,
        meter: CheckedMeter,
        cost: u64,
        nonce: u64,
    ) -> Self {
        let charge = Charge {
            key: "",
            meter: meter.0,
            cost,
            nonce: nonce & MAX_NONCE,
            force: false,
        };
        Self {
            pattern,
            subject,
            charge,
        }
    }

    /// See [`Charge::force`].
    #[inline]
    #[must_use]
    pub fn forced(mut self, force: bool) -> Self {
        self.charge.force = force;
        self
    }

    /// The key, but for its tag.
    #[inline]
    pub fn pattern(&self) -> &'a KeyPattern {
        self.pattern
    }

    /// The rest of the key.
    #[inline]
    pub fn subject(&self) -> &'a Subject<'a> {
        self.subject
    }

    #[cold]
    fn error(&self, fault: Fault) -> Error {
        fault.at(&self.pattern.key(self.subject))
    }
}

/// Charges to make at one instant, all or nothing: what [`charge`](crate::CounterStore::charge) takes.
#[derive(Clone, Copy, Debug)]
pub struct Charges<'a> {
    charges: &'a [SubjectCharge<'a>],
    id: Option<OperationId<'a>>,
    dry_run: bool,
}

impl<'a> Charges<'a> {
    /// It is an error if there are none, more than a list can hold, or a cost is past its bound.
    #[inline]
    pub fn new(charges: &'a [SubjectCharge<'a>]) -> Result<Self> {
        if !(1..=MAX_OPS).contains(&charges.len()) {
            return Err(Error::invalid(format!(
                "a call makes from 1 to {MAX_OPS} charges"
            )));
        }
        if charges.iter().any(|each| each.charge.cost > MAX_COUNT) {
            return Err(crate::list::beyond_a_counter("the cost"));
        }
        Ok(Self {
            charges,
            id: None,
            dry_run: false,
        })
    }

    /// See [`List::with_id`].
    #[inline]
    #[must_use]
    pub fn with_id(self, id: OperationId<'a>) -> Self {
        let id = Some(id);
        Self { id, ..self }
    }

    /// See [`List::dry_run`].
    #[inline]
    #[must_use]
    pub fn dry_run(self) -> Self {
        let dry_run = true;
        Self { dry_run, ..self }
    }

    /// The charges, in order.
    #[inline]
    pub fn each(&self) -> &'a [SubjectCharge<'a>] {
        self.charges
    }

    /// The operation id, if there is one.
    #[inline]
    pub fn id(&self) -> Option<OperationId<'a>> {
        self.id
    }

    /// Spells out the keys, and lends `borrower` the list that these charges stand for.
    pub fn with_list<R>(&self, borrower: impl FnOnce(List<'_>) -> Result<R>) -> Result<R> {
        let spelled = Spelled::new(self);
        borrower(spelled.list(&spelled.ops())?)
    }

    /// Decides charges that have no id against `meters`, through [`charge_all`], and fills in
    /// `reply`. If it gives `true`, the store then commits `writes`, all or none.
    #[inline]
    pub fn evaluate(
        &self,
        now: UnixMillis,
        meters: &impl Meters,
        reply: &mut ChargeReply,
        writes: &mut [Option<MeterWrite>],
    ) -> Result<bool> {
        (reply.now, reply.replayed) = (now, false);
        if reply.outcomes.len() != writes.len() {
            reply.outcomes.resize(writes.len(), Charged::Unloaded);
        }
        let charges = self.charges.iter().map(|each| &each.charge);
        match charge_all(charges, now, meters, &mut reply.outcomes, writes) {
            Ok(admitted) => Ok(admitted && !self.dry_run),
            Err((index, fault)) => Err(self.charges[index].error(fault)),
        }
    }
}

/// The [`Reply`] to [`Charges`].
///
/// Callers use one again, which saves an allocation, so a store may be given one that is filled in.
/// [`Charges::evaluate`] and [`read`](Self::read) replace all that it held.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChargeReply {
    now: UnixMillis,
    outcomes: Vec<Charged>,
    replayed: bool,
}

impl ChargeReply {
    /// See [`Reply::now`].
    #[inline]
    pub fn now(&self) -> UnixMillis {
        self.now
    }

    /// What each charge gave, in order.
    #[inline]
    pub fn outcomes(&self) -> &[Charged] {
        &self.outcomes
    }

    /// See [`Reply::replayed`].
    #[inline]
    pub fn is_replay(&self) -> bool {
        self.replayed
    }

    /// Fills it in from the reply to the [list](Charges::with_list).
    pub fn read(&mut self, reply: &Reply) -> Result<()> {
        (self.now, self.replayed) = (reply.now, reply.replayed);
        self.outcomes.clear();
        for outcome in &reply.outcomes {
            let Outcome::Charged(charged) = outcome else {
                return Err(unexpected_reply());
            };
            self.outcomes.push(*charged);
        }
        Ok(())
    }
}

/// A store's answer to [`Charges`]: at once if it never waits, and otherwise later.
#[must_use]
pub enum Answer<'store> {
    /// The charges are decided, and the caller's reply has been filled in.
    Now(Result<()>),
    /// The future decides them, and gives the reply to their list.
    Later(Pin<Box<dyn Future<Output = Result<Reply>> + Send + 'store>>),
}

impl fmt::Debug for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Now(reply) => f.debug_tuple("Now").field(reply).finish(),
            Self::Later(_) => f.write_str("Later"),
        }
    }
}
