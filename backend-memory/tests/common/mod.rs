//! What both test binaries need: either store behind one trait, and short ways to call it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use counterstore_core::charges::{
    Answer, ChargeReply, Charges, CheckedMeter, KeyPattern, Subject, SubjectCharge,
};
use counterstore_core::{
    Charge, Charged, Clock, Expiry, List, ManualClock, Meter, Op, Outcome, Result, SyncStore,
    UnixMillis,
};
use counterstore_memory::{MokaStore, ShardedStore};

pub(crate) const START: UnixMillis = 1_800_000_000_000;
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const ONE_A_MINUTE: Meter = Meter::FirstHit {
    limit: 1,
    period_ms: 60_000,
};

pub(crate) trait Engine: SyncStore + Sized {
    const NAME: &str;

    fn open(max_memory: u64, clock: Arc<dyn Clock>) -> Result<Self>;

    fn used(&self) -> u64;

    /// A store whose clock stands at [`START`].
    fn frozen(max_memory: u64) -> (Self, ManualClock) {
        let clock = ManualClock::new(START);
        let store = Self::open(max_memory, Arc::new(clock.clone())).unwrap();
        (store, clock)
    }

    fn run(&self, op: Op<'_>) -> Result<Outcome> {
        Ok(self.apply_sync(List::new(&[op])?)?.outcomes.remove(0))
    }

    fn by_list(&self, charges: &[Charge<'_>]) -> Result<(UnixMillis, Vec<Charged>)> {
        let ops: Vec<_> = charges.iter().copied().map(Op::Charge).collect();
        let reply = self.apply_sync(List::new(&ops)?)?;
        let outcomes = reply.outcomes.into_iter().map(|outcome| match outcome {
            Outcome::Charged(charged) => charged,
            other => panic!("{other:?}"),
        });
        Ok((reply.now, outcomes.collect()))
    }

    /// Charges as a limiter does, if every key has a tag.
    fn charge_all(&self, charges: &[Charge<'_>]) -> Result<(UnixMillis, Vec<Charged>)> {
        let split = charges.iter().map(|charge| split(charge.key));
        let Some(split) = split.collect::<Option<Vec<_>>>() else {
            return self.by_list(charges);
        };
        let each = charges
            .iter()
            .zip(&split)
            .map(|(charge, key)| on_split_key(charge, key));
        let reply = self.charge_now(&each.collect::<Result<Vec<_>>>()?)?;
        Ok((reply.now(), reply.outcomes().into()))
    }

    fn charge_now(&self, charges: &[SubjectCharge<'_>]) -> Result<ChargeReply> {
        let mut reply = ChargeReply::default();
        match self.charge(&Charges::new(charges)?, &mut reply) {
            Answer::Now(answered) => answered.map(|()| reply),
            Answer::Later(_) => panic!("a store in memory answers at once"),
        }
    }

    fn take(&self, key: &str, meter: Meter) -> Result<Charged> {
        Ok(self.charge_all(&[charge(key, meter)])?.1[0])
    }

    fn admits(&self, key: &str, meter: Meter) -> bool {
        self.take(key, meter).unwrap().is_admitted()
    }
}

macro_rules! impl_engine {
    ($store:ty, $name:literal) => {
        impl Engine for $store {
            const NAME: &str = $name;

            fn open(max_memory: u64, clock: Arc<dyn Clock>) -> Result<Self> {
                Self::builder().max_memory(max_memory).clock(clock).build()
            }

            fn used(&self) -> u64 {
                self.memory_used()
            }
        }
    };
}
impl_engine!(MokaStore, "moka");
impl_engine!(ShardedStore, "sharded");

/// A charge of one, with a fresh nonce.
pub(crate) fn charge(key: &str, meter: Meter) -> Charge<'_> {
    static NONCE: AtomicU64 = AtomicU64::new(1);
    Charge {
        key,
        meter,
        cost: 1,
        nonce: NONCE.fetch_add(1, Ordering::Relaxed),
        force: false,
    }
}

pub(crate) fn split(key: &str) -> Option<(KeyPattern, Subject<'_>)> {
    let (before, rest) = key.split_once('{')?;
    let (tag, after) = rest.split_once('}')?;
    Some((KeyPattern::new(before, after).unwrap(), Subject::new(tag)))
}

pub(crate) fn on_split_key<'a>(
    charge: &Charge<'_>,
    (pattern, subject): &'a (KeyPattern, Subject<'a>),
) -> Result<SubjectCharge<'a>> {
    let meter = CheckedMeter::new(charge.meter)?;
    let each = SubjectCharge::new(pattern, subject, meter, charge.cost, charge.nonce);
    // A list names its first mistake, so each cost is checked in its turn.
    Charges::new(&[each]).map(|_| each)
}

pub(crate) fn put_field<'a>(key: &'a str, field: &'a str, value: &'a [u8]) -> Op<'a> {
    Op::HashPut {
        key,
        field,
        value,
        expiry: Expiry::After(MINUTE),
    }
}

/// A key as the limiter builds them. Up to ten million, all are equally long.
pub(crate) fn subject(number: usize) -> String {
    format!("m1:api:{{user-{number:07}}}:g1000")
}

/// A trial for each of these generic functions, on each store.
macro_rules! on_both {
    ($($topic:ident::$test:ident),* $(,)?) => {
        [$(
            $crate::common::on_one!(counterstore_memory::MokaStore, $topic::$test),
            $crate::common::on_one!(counterstore_memory::ShardedStore, $topic::$test),
        )*]
    };
}

macro_rules! on_one {
    ($store:ty, $topic:ident::$test:ident) => {
        $crate::common::trial::<$store>(
            concat!(stringify!($topic), "::", stringify!($test)),
            $topic::$test::<$store>,
        )
    };
}
pub(crate) use {on_both, on_one};

pub(crate) fn trial<S: Engine>(name: &str, test: fn()) -> libtest_mimic::Trial {
    libtest_mimic::Trial::test(format!("{}::{name}", S::NAME), move || {
        test();
        Ok(())
    })
}
