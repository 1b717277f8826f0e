//! Runs one case under a watchdog, and words its failure.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::cases::{self, Case};
use crate::failure::{Check, Failure};
use crate::session::{Context, Session};
use crate::settings::Settings;
use crate::{Ability, Fixture};

/// Enough for calls to overlap even on one core.
const WORKER_THREADS: usize = 4;

/// How one case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// The store kept the contract.
    Passed,
    /// The case could not run, for this reason.
    Ignored(String),
    /// The report: the broken sentence, the calls, expected against actual, and the seed.
    Failed(String),
}

/// Runs the case called `name`, such as `expiry::a_key_is_gone_at_its_deadline`, outside a
/// [`Suite`](crate::Suite). Returns `None` if there is no such case.
pub fn run_case(fixture: impl Fixture, name: &str) -> Option<Verdict> {
    let case = cases::all().find(|case| case.name() == name)?;
    let lacking = fixture.unavailable().or_else(|| case.lacking(&fixture));
    Some(lacking.map_or_else(|| run(&Arc::new(fixture), case), Verdict::Ignored))
}

pub(crate) fn run(fixture: &Arc<impl Fixture>, case: &'static Case) -> Verdict {
    let settings = match Settings::from_env() {
        Ok(settings) => settings,
        Err(error) => return Verdict::Failed(error.to_string()),
    };
    let small = case.needs_ability(Ability::FillUp);
    let context = Arc::new(Context::new(fixture, small, settings));
    match watch(case, &context, fixture.patience()) {
        Ok(()) => Verdict::Passed,
        Err(failure) => Verdict::Failed(report(case, &context, failure)),
    }
}

/// The watchdog is this thread, outside the runtime, since a hung driver may block every worker.
fn watch(case: &'static Case, context: &Arc<Context>, patience: Duration) -> Check {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .build()
        .map_err(|error| Failure::new(format!("no runtime: {error}")))?;
    let (finished, result) = mpsc::channel();
    let task = runtime.spawn(open_and_run(case, context.clone()));
    runtime.spawn(async move { finished.send(task.await) });

    let mut progress = 0;
    let result = loop {
        match result.recv_timeout(patience) {
            Ok(joined) => break joined.unwrap_or_else(|panic| Err(panic.into())),
            Err(RecvTimeoutError::Timeout) if context.transcript.progress() > progress => {
                progress = context.transcript.progress();
            }
            Err(_) => break Err(Failure::new(format!("hung: no call ended in {patience:?}"))),
        }
    };
    runtime.shutdown_timeout(patience.min(Duration::from_secs(5)));
    result
}

async fn open_and_run(case: &'static Case, context: Arc<Context>) -> Check {
    let session = Session::open(context).await?;
    if case.needs_ability(Ability::Reopen) {
        // It must hold the only handle, so it tidies up itself.
        return (case.body)(session).await;
    }
    (case.body)(session.clone()).await?;
    session.tidy().await
}

fn report(case: &Case, context: &Context, failure: Failure) -> String {
    let name = case.name();
    format!(
        "case {name} failed\n\n\
         The contract: {}\n\n\
         The calls:\n{}\n\n\
         {}\n\n\
         To replay: {} cargo test {name}\n",
        failure.sentence.unwrap_or(case.sentence),
        failure.calls.unwrap_or_else(|| context.transcript.text()),
        failure.problem,
        context.settings.as_variables(),
    )
}
