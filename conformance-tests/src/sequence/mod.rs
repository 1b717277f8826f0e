//! Random sequences of calls and clock steps, run on the store and on the model.

mod compare;
mod generate;
mod intent;
mod judge;
mod play;
mod resolve;

use std::cell::RefCell;

use counterstore_core::UnixMillis;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use tokio::runtime::Handle;

use crate::failure::{Check, Failure};
use crate::session::{START, Session};

use intent::Plan;

pub(crate) use compare::compare;
pub(crate) use generate::Focus;

const SEQUENCES: usize = 40;

/// Real time has to be waited for.
const REAL_TIME_SEQUENCES: usize = 10;

const WEEK_MS: i64 = 7 * 86_400_000;

/// A clock may not go back, so a store is replaced once its sequences have used up 70 years.
const WORN_OUT_AT: UnixMillis = START + 70 * 52 * WEEK_MS;

/// No clock is set past the year 2200, which 64 bits of nanoseconds still hold.
const HORIZON: UnixMillis = START + 170 * 52 * WEEK_MS;

/// Fails with the shortest sequence that proptest can find.
pub(crate) async fn check(session: Session, focus: Focus) -> Check {
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || search(session, focus, &runtime)).await?
}

fn search(session: Session, focus: Focus, runtime: &Handle) -> Check {
    let usual = if session.is_real_time() {
        REAL_TIME_SEQUENCES
    } else {
        SEQUENCES
    };
    let mut runner = TestRunner::new(Config {
        cases: session.rounds(usual) as u32,
        rng_seed: RngSeed::Fixed(session.context.settings.seed),
        failure_persistence: None,
        max_shrink_iters: 2000,
        max_shrink_time: 30_000,
        ..Config::default()
    });
    let session = RefCell::new(session);
    let last_failure = RefCell::new(None);
    let attempt = |plan: &Plan| {
        let session = &mut *session.borrow_mut();
        let played =
            runtime.block_on(async { play::play(next_session(session).await?, plan).await });
        played.map_err(|failure| {
            let calls = Some(session.context.transcript.text());
            last_failure.replace(Some(Failure { calls, ..failure }));
            TestCaseError::fail("the store and the model differ")
        })
    };
    let Err(error) = runner.run(&generate::plan(focus), |plan| attempt(&plan)) else {
        return Ok(());
    };
    let Some(TestError::Fail(_, plan)) = last_failure.borrow().is_some().then_some(&error) else {
        // The driver panicked.
        return Err(Failure::new(error.to_string()));
    };
    drop_needless_steps(plan.clone(), |plan| attempt(plan).is_err());
    last_failure.take().map_or(Ok(()), Err)
}

/// Proptest removes steps before it simplifies the others, which can leave some with no purpose.
fn drop_needless_steps(mut plan: Plan, fails: impl Fn(&Plan) -> bool) {
    for index in (0..plan.steps.len()).rev() {
        let step = plan.steps.remove(index);
        if !fails(&plan) {
            plan.steps.insert(index, step);
        }
    }
}

/// Starts each sequence on a multiple of a week, so that its buckets fall alike when it is shrunk.
async fn next_session(session: &mut Session) -> Check<Session> {
    if !session.is_real_time() {
        if session.now().await? > WORN_OUT_AT {
            *session = Session::open(session.context.clone()).await?;
        }
        session
            .go_to((session.now().await? / WEEK_MS + 1) * WEEK_MS)
            .await?;
    }
    Ok(session.afresh())
}
