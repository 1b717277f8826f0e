//! Runs one case on each backend, with one caller or many.

use std::cell::LazyCell;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use counterstore::{Result, Store};
use criterion::{Criterion, SamplingMode, Throughput};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::backend::Backend;

/// A case is timed with each of these numbers of concurrent callers.
pub(crate) type Callers = &'static [usize];
pub(crate) const ALONE: Callers = &[1];
pub(crate) const ALONE_AND_CROWDED: Callers = &[1, 64];

/// An `async |state: &S, call: usize|` whose future can be spawned. No two calls share a number.
///
/// It returns whether the call went as the case's name says, so that a benchmark of admissions
/// cannot end up timing refusals.
pub(crate) trait Call<'a, S: 'a>:
    Fn(&'a S, usize) -> Self::Future + Copy + Send + 'static
{
    type Future: Future<Output = Result<bool>> + Send;
}

impl<'a, S: 'a, F, R> Call<'a, S> for F
where
    F: Fn(&'a S, usize) -> R + Copy + Send + 'static,
    R: Future<Output = Result<bool>> + Send,
{
    type Future = R;
}

pub(crate) struct Suite {
    criterion: Criterion,
    runtime: Runtime,
    backends: Vec<Backend>,
}

impl Suite {
    /// Short runs, since there are hundreds. `--measurement-time` gives a closer look at a few.
    pub(crate) fn from_args() -> Self {
        let criterion = Criterion::default()
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400))
            .sample_size(10)
            .nresamples(5_000)
            .configure_from_args();
        Self {
            criterion,
            runtime: Runtime::new().expect("a runtime starts"),
            backends: Backend::available(),
        }
    }

    /// Times `call` on what `prepare` makes of an empty store.
    pub(crate) fn case<S: Send + Sync + 'static>(
        &mut self,
        name: &str,
        callers: Callers,
        prepare: impl AsyncFn(Store) -> Result<S>,
        call: impl for<'a> Call<'a, S>,
    ) {
        let _inside = self.runtime.enter();
        let mut group = self.criterion.benchmark_group(name);
        group
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::Elements(1));
        for backend in &self.backends {
            // Lazy, so that a case that is filtered out costs nothing.
            let prepared = LazyCell::new(|| {
                self.runtime.block_on(async {
                    let opened = backend.open().await.expect("the store opens");
                    let state = prepare(opened.store.clone())
                        .await
                        .expect("the case is prepared");
                    (Arc::new(state), opened)
                })
            });
            let mut calls_made = 0;
            for &callers in callers {
                group.bench_function(format!("{}/{callers}", backend.name()), |bencher| {
                    let (state, _) = &*prepared;
                    bencher.iter_custom(|calls| {
                        let numbers = calls_made..calls_made + calls as usize;
                        calls_made = numbers.end;
                        self.runtime.block_on(time(state, call, numbers, callers))
                    });
                });
            }
        }
    }
}

/// Shares the calls among `callers` tasks, and times them from the first to the last.
async fn time<S: Send + Sync + 'static>(
    state: &Arc<S>,
    call: impl for<'a> Call<'a, S>,
    numbers: std::ops::Range<usize>,
    callers: usize,
) -> Duration {
    let started = Instant::now();
    let mut tasks = JoinSet::new();
    for caller in 0..callers {
        let (state, share) = (state.clone(), numbers.clone().skip(caller).step_by(callers));
        tasks.spawn(async move {
            for number in share {
                let as_named = call(&state, black_box(number))
                    .await
                    .expect("the call succeeds");
                assert!(as_named, "call {number} did not go as the case's name says");
            }
        });
    }
    tasks.join_all().await;
    started.elapsed()
}
