//! Makes each call on the store and on the model, at the same time.
//!
//! A reply says when it ran, and the model follows it, once that time has proved possible. An error
//! or a listing does not, so it may match the model at any time between the call's start and end.
//! With a settable clock those are one instant. A slow machine widens the span and fails nothing.

use std::time::{Duration, Instant};

use counterstore_core::{Reply, UnixMillis};

use super::compare;
use crate::call::Call;
use crate::contract;
use crate::failure::{Check, Failure, ensure};
use crate::model::Model;
use crate::session::Session;

pub(super) struct Judge {
    pub(super) session: Session,
    pub(super) model: Model,
    /// The last time that the store is known to have reached.
    pub(super) now: UnixMillis,
    /// A reading of the store's clock, between two of ours.
    first_reading: (Instant, UnixMillis, Instant),
}

impl Judge {
    pub(super) async fn new(session: Session) -> Check<Self> {
        let first_reading = (Instant::now(), session.now().await?, Instant::now());
        Ok(Self {
            session,
            model: Model::default(),
            now: first_reading.1,
            first_reading,
        })
    }

    pub(super) async fn go_to(&mut self, instant: UnixMillis) -> Check {
        self.session.go_to(instant).await?;
        self.now = self.session.now().await?;
        Ok(())
    }

    /// Returns the store's reply, or `None` for an error that the model shares.
    pub(super) async fn apply(&mut self, call: Call<'_>, shortcut: bool) -> Check<Option<Reply>> {
        let (session, started) = (&self.session, Instant::now());
        let actual = if shortcut && !session.is_real_time() {
            session.note(format_args!("by named method or synchronously: {call:?}"));
            let actual = session.apply_by_shortcut(call.clone(), self.now).await;
            session.note_result(&actual);
            actual
        } else {
            session.try_apply(call.clone()).await
        };
        let (earliest, latest) = match &actual {
            Ok(reply) => (self.check_time(reply.now, started)?, reply.now),
            Err(_) => (self.now, session.now().await?),
        };
        self.now = latest;
        let judge = |model: &mut Model, now| compare(&call, &model.apply(&call, now), &actual);
        if !(earliest..latest).any(|now| judge(&mut self.model.clone(), now).is_ok()) {
            judge(&mut self.model, latest)?;
        }
        Ok(actual.ok())
    }

    pub(super) async fn list(&mut self, prefix: &str) -> Check {
        let listed = self.session.list(prefix).await?;
        let (earliest, latest) = (self.now, self.session.now().await?);
        let live_at = |now| -> Vec<_> {
            let live = self
                .model
                .deadlines()
                .filter(|(_, end)| end.is_none_or(|end| now < end));
            live.map(|(key, _)| key.to_owned())
                .filter(|key| key.starts_with(prefix))
                .collect()
        };
        let surely = live_at(latest);
        let perhaps = live_at(earliest);
        if surely.iter().all(|key| listed.contains(key))
            && listed.iter().all(|key| perhaps.contains(key))
        {
            return Ok(());
        }
        Err(Failure::mismatch(surely, listed).breaking(contract::LISTING))
    }

    /// Checks that the store's clock can have read `now` since `started`.
    fn check_time(&self, now: UnixMillis, started: Instant) -> Check<UnixMillis> {
        let (mut least, mut most) = (self.now, self.now);
        if self.session.is_real_time() {
            let (asked, first, answered) = self.first_reading;
            // Readings are cut to milliseconds, and two machines' clocks may drift by a thousandth.
            let millis = |span: Duration, rate: f64| span.mul_f64(rate).as_millis() as i64;
            least = least.max(first + millis(started - answered, 0.999) - 1);
            most = first + millis(asked.elapsed(), 1.001) + 2;
        }
        ensure(
            (least..=most).contains(&now),
            &format!("a time from {least} to {most}"),
            now,
        )
        .map_err(|failure| failure.breaking(contract::NOW))?;
        Ok(now)
    }
}
