//! Properties of whole histories, checked against what each kind of rate promises.

use std::time::Duration;

use counterstore::{Decision, Limiter, Receipt, UnixMillis};
use counterstore_test_support::backends::{Backend, Trial, plain_tests};
use counterstore_test_support::why_no_frozen_clock;
use libtest_mimic::Completion;
use proptest::prelude::*;
use tokio::runtime::Runtime;

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = plain_tests![
        no_algorithm_admits_more_than_it_promises,
        retry_after_is_exact
    ];
    trials.push(Trial::ignorable_test(
        "promises::the_backends_decide_alike",
        || {
            Ok(why_no_frozen_clock()
                .map_or_else(the_backends_decide_alike, Completion::ignored_with))
        },
    ));
    trials
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Calendar,
    FirstHit,
    Sliding,
    Gcra,
}

#[derive(Clone, Copy, Debug)]
struct Spec {
    kind: Kind,
    amount: u64,
    period: i64,
    burst: u64,
}

impl Spec {
    fn limiter(self, backend: &Backend) -> Limiter {
        let Self {
            amount,
            period,
            burst,
            ..
        } = self;
        let rate = match self.kind {
            Kind::Calendar => format!("{amount}/second"),
            Kind::FirstHit => format!("{amount}/{period}ms"),
            Kind::Sliding => format!("{amount}/{period}ms sliding"),
            Kind::Gcra => format!("{amount}/{period}ms burst {burst}"),
        };
        limiter(&backend.store, "api", &[&rate])
    }
}

#[derive(Clone, Copy, Debug)]
struct Step {
    wait: u64,
    cost: u64,
    /// Afterwards, refund the open receipt at this index.
    refund: Option<usize>,
}

/// A charge that was admitted and not refunded.
struct Admission {
    at: UnixMillis,
    cost: u64,
    window_end: UnixMillis,
    receipt: Receipt,
}

fn histories() -> impl Strategy<Value = (Spec, Vec<Step>)> {
    let kinds =
        prop::sample::select(&[Kind::Calendar, Kind::FirstHit, Kind::Sliding, Kind::Gcra][..]);
    let spec = (
        kinds,
        1..12_u64,
        prop_oneof![1..8_i64, 900..1100_i64],
        1..12_u64,
    )
        .prop_map(|(kind, amount, period, burst)| Spec {
            kind,
            amount,
            period,
            burst,
        });
    let wait = prop_oneof![3 => Just(0), 2 => 0..4_u64, 2 => 0..700_u64];
    let step = (wait, 1..5_u64, prop::option::weighted(0.2, 0..4_usize))
        .prop_map(|(wait, cost, refund)| Step { wait, cost, refund });
    (spec, prop::collection::vec(step, 1..30))
}

/// Plays a history from a fresh meter. Returns what stayed admitted, and everything observed.
async fn play(backend: &Backend, spec: Spec, steps: &[Step]) -> (Vec<Admission>, Vec<String>) {
    let api = spec.limiter(backend);
    api.reset("alice").await.unwrap();
    let (mut admitted, mut observed) = (Vec::<Admission>::new(), Vec::new());
    for step in steps {
        if step.wait > 0 {
            backend.advance(Duration::from_millis(step.wait)).await;
        }
        let (decision, receipt) = api.call("alice").cost(step.cost).reserve().await.unwrap();
        let (at, window_end) = (backend.now(), decision.reset_at().as_millisecond());
        admitted.extend(receipt.map(|receipt| Admission {
            at,
            cost: step.cost,
            window_end,
            receipt,
        }));
        observed.push(format!("{decision:?}"));
        if let Some(index) = step
            .refund
            .and_then(|back| admitted.len().checked_sub(back + 1))
        {
            let refunded = admitted
                .remove(index)
                .receipt
                .refund(&backend.store)
                .await
                .unwrap();
            observed.push(format!("{refunded:?}"));
        }
    }
    (admitted, observed)
}

fn in_memory(runtime: &Runtime) -> Backend {
    runtime
        .block_on(Backend::all())
        .into_iter()
        .find(|backend| backend.name() == "sharded")
        .unwrap()
}

fn no_algorithm_admits_more_than_it_promises() {
    let runtime = Runtime::new().unwrap();
    let backend = in_memory(&runtime);
    for_all(500, histories(), |(spec, steps)| {
        let (admitted, _) = runtime.block_on(play(&backend, spec, &steps));
        let Spec {
            amount,
            period,
            burst,
            ..
        } = spec;
        for (index, last) in admitted.iter().enumerate() {
            let so_far = &admitted[..=index];
            let total = |within: &dyn Fn(&Admission) -> bool| -> u64 {
                so_far
                    .iter()
                    .filter(|other| within(other))
                    .map(|other| other.cost)
                    .sum()
            };
            match spec.kind {
                Kind::Calendar => {
                    assert!(total(&|other| other.at / 1000 == last.at / 1000) <= amount)
                }
                Kind::FirstHit => {
                    let start = last.window_end - period;
                    assert!(start <= last.at && total(&|other| other.at >= start) <= amount);
                }
                Kind::Sliding => {
                    let bucket =
                        |back| total(&|other| other.at / period == last.at / period - back);
                    let (overlap, period) = ((period - last.at % period) as u64, period as u64);
                    assert!(bucket(0) * period + bucket(1) * overlap <= amount * period);
                }
                Kind::Gcra => so_far.iter().for_each(|first| {
                    let refilled = (last.at - first.at) as u64 * amount / period as u64;
                    assert!(total(&|other| other.at >= first.at) <= burst + refilled);
                }),
            }
        }
    });
}

fn retry_after_is_exact() {
    let runtime = Runtime::new().unwrap();
    let backend = in_memory(&runtime);
    for_all(300, (histories(), 1..5_u64), |((spec, steps), cost)| {
        runtime.block_on(async {
            play(&backend, spec, &steps).await;
            let api = spec.limiter(&backend);
            let take = async || -> Decision { api.call("alice").cost(cost).take().await.unwrap() };
            let mut decision = take().await;
            while decision.allowed() {
                decision = take().await;
            }
            let Some(wait) = decision.retry_after() else {
                return assert!(cost > decision.limit());
            };
            backend.advance(wait - MILLISECOND).await;
            assert_eq!(take().await.retry_after(), Some(MILLISECOND));
            backend.advance(MILLISECOND).await;
            assert!(take().await.allowed());
        });
    });
}

fn the_backends_decide_alike() -> Completion {
    let runtime = Runtime::new().unwrap();
    let backends = runtime.block_on(Backend::all());
    for_all(40, histories(), |(spec, steps)| {
        let observe = |backend| runtime.block_on(play(backend, spec, &steps)).1;
        let observed: Vec<_> = backends.iter().map(observe).collect();
        for (backend, theirs) in backends.iter().zip(&observed) {
            assert_eq!(*theirs, observed[0], "{}", backend.name());
        }
    });
    Completion::Completed
}
