//! Second handles, restarts, dropped calls, lost replies and full stores.

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use counterstore_core::{ErrorKind, Expiry, Outcome, Refunded, Reply};

use super::Need::Able;
use crate::Ability::{Cancel, FillUp, LoseReply, Reopen, SecondHandle};
use crate::call::*;
use crate::failure::{Check, Failure, ensure, same};
use crate::session::Session;

cases! {
    a_second_handle_sees_every_write_at_once: SHARED, Able(SecondHandle);
    records_and_deadlines_survive_reopening: DURABLE, Able(Reopen);
    a_dropped_call_is_applied_wholly_or_not_at_all: CANCEL, Able(Cancel);
    a_lost_reply_is_an_unknown_outcome_applied_once: UNKNOWN, Able(LoseReply);
    a_lost_reply_can_be_retried_with_an_id: REPLAY, Able(LoseReply);
    a_full_store_says_so_and_keeps_its_keys: NEVER_FORGETS, Able(FillUp);
}

/// How long a driver may take to reconnect.
const RECOVERY: Duration = Duration::from_secs(30);

async fn a_second_handle_sees_every_write_at_once(t: Session) -> Check {
    let other = t.second_handle().await?;
    for (count, handle) in (1..).zip([&t, &other, &t, &other]) {
        handle.expect_count(incr("k", 1, HOUR), count).await?;
    }
    t.expect_value("k", bytes("4")).await?;
    other.apply(delete("k")).await?;
    t.expect_absent("k").await
}

async fn records_and_deadlines_survive_reopening(t: Session) -> Check {
    let call = Call::from(incr("counter", 3, HOUR)).with_id("id", HOUR_MS as u64);
    let created = t.apply(call.clone()).await?.now;
    let ticket = t.admit(charge("meter", hourly(5), 2, 1), 3).await?;
    let others = [
        hash_put("hash", "f", b"1", Expiry::Never),
        incr("brief", 1, millis(20)),
        incr("deleted", 1, HOUR),
    ];
    let written = t.apply(others).await?.now;
    t.apply(delete("deleted")).await?;

    let t = t.reopen().await?;
    t.go_to(written + 20).await?;
    same(t.apply(call).await?.replayed, true)?;
    t.expect_value("counter", bytes("3")).await?;
    t.expect_deadline("counter", created + HOUR_MS).await?;
    same(t.read("hash").await?, record(hash(&[("f", "1")]), None))?;
    same(
        t.list("").await?,
        ["counter", "hash", "id", "meter"].map(String::from).into(),
    )?;
    t.expect(
        refund("meter", hourly(5), ticket, (2, 1), "marker"),
        Outcome::Refunded(Refunded::Applied),
    )
    .await?;
    t.admit(charge("meter", hourly(5), 0, 2), 4).await?;
    t.tidy().await
}

/// Polls a call this many times and drops it. Says whether it was still running.
async fn abandon(call: impl Future, polls: usize) -> bool {
    let mut call = pin!(call);
    for poll in 0..polls {
        if poll > 0 {
            tokio::task::yield_now().await;
        }
        if std::future::poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx).is_ready())).await {
            return false;
        }
    }
    true
}

async fn a_dropped_call_is_applied_wholly_or_not_at_all(t: Session) -> Check {
    let both = |by| [incr("a", by, HOUR), incr("b", by, HOUR)];
    t.apply(both(0)).await?;
    let mut finished = 0;
    let calls = t.rounds(40) as i64;
    for call in 1..=calls {
        let polls = 1 + call as usize % 5;
        t.note(format_args!(
            "increment a and b, polled at most {polls} times"
        ));
        finished += i64::from(!abandon(t.apply_unnoted(both(1)), polls).await);
        // This also shows that the dropped call's reply does not go to the next caller.
        let counts: Vec<_> = t
            .apply([get("a"), get("b")])
            .await?
            .outcomes
            .iter()
            .map(balance)
            .collect();
        let whole = counts[0] == counts[1]
            && counts[0].is_some_and(|count| (finished..=call).contains(&count));
        ensure(
            whole,
            &format!("equal counts from {finished} to {call}"),
            counts,
        )?;
    }
    ensure(
        finished < calls,
        "calls that suspend, as Ability::Cancel says",
        "none did",
    )
}

/// Makes a call that is safe to repeat, until the driver has reconnected.
async fn once_recovered(t: &Session, call: Call<'_>) -> Check<Reply> {
    let started = Instant::now();
    loop {
        match t.try_apply(call.clone()).await {
            Err(error)
                if error.kind() == ErrorKind::Unavailable && started.elapsed() < RECOVERY =>
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            result => return Ok(result?),
        }
    }
}

async fn lose_the_reply_to(t: &Session, call: Call<'_>) -> Check {
    t.note(format_args!("the next reply is lost"));
    t.site.lose_next_reply().await?;
    match t.try_apply(call).await {
        Err(error) if error.outcome_unknown() => Ok(()),
        other => Err(Failure::wanted("an error whose outcome is unknown", other)),
    }
}

async fn a_lost_reply_is_an_unknown_outcome_applied_once(t: Session) -> Check {
    t.apply(incr("k", 1, HOUR)).await?;
    lose_the_reply_to(&t, incr("k", 1, HOUR).into()).await?;
    once_recovered(&t, get("k").into()).await?;
    t.expect_count(incr("k", 1, HOUR), 3).await.map(drop)
}

async fn a_lost_reply_can_be_retried_with_an_id(t: Session) -> Check {
    let take = |id, nonce| Call::from(charge("m", hourly(5), 1, nonce)).with_id(id, HOUR_MS as u64);
    t.apply(take("first", 1)).await?;
    lose_the_reply_to(&t, take("second", 2)).await?;
    let retried = once_recovered(&t, take("second", 3)).await?;
    same(
        (retried.replayed, ticket_of(&retried.outcomes[0])?.serial),
        (true, 2),
    )?;
    t.admit(charge("m", hourly(5), 0, 4), 3).await.map(drop)
}

async fn a_full_store_says_so_and_keeps_its_keys(t: Session) -> Check {
    let ticket_end = t
        .admit(charge("exhausted", hourly(1), 1, 1), 0)
        .await?
        .anchor;
    let value = [b'x'; 1000];
    let names: Vec<_> = (0..40_000).map(|index| index.to_string()).collect();
    t.note(format_args!(
        "set keys of 1,000 bytes, 32 to a list, until the store is full"
    ));
    for (list, keys) in names.chunks(32).enumerate() {
        let writes: Vec<_> = keys.iter().map(|key| set_nx(key, &value, HOUR)).collect();
        if let Err(error) = t.apply_unnoted(Call::of(writes)).await {
            ensure(
                error.kind() == ErrorKind::Full && !error.outcome_unknown(),
                "Full, not applied",
                error,
            )?;
            for key in keys {
                t.expect_absent(key).await?;
            }
            t.expect_all_live(&names[..list * 32]).await?;
            return t
                .deny(charge("exhausted", hourly(1), 1, 2), ticket_end)
                .await
                .map(drop);
        }
    }
    Err(Failure::wanted("Full", "40 MB were accepted"))
}
