//! One exchange with a store: prepare the charges, have them decided, and read the reply.

use std::sync::Arc;
use std::time::Duration;

use counterstore_core::OperationId;
use counterstore_core::charges::{Answer, ChargeReply, Charges, SubjectCharge};
use counterstore_core::driver::unexpected_reply;
use smallvec::SmallVec;

use super::mode::Mode;
use super::part::{Part, WithMeters, with_meters};
use super::reader::{Attempt, Delay, read};
use crate::decision::Details;
use crate::meter::{MAX_TRIES, always_outside_the_window};
use crate::{Clock, Decision, Error, ErrorKind, Result, Store, SystemClock, UnixMillis, nonce};

/// An operation id, and how long to keep it.
#[derive(Clone, Copy)]
pub(super) struct Id<'a> {
    pub(super) text: &'a str,
    pub(super) ttl: Duration,
}

impl Id<'_> {
    /// An id belongs to the first of its call's `parts`.
    pub(super) fn key(self, parts: &[Part<'_>]) -> String {
        parts[0].policy.keys.id(&parts[0].subject, self.text)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Exchange<'a> {
    pub(super) store: &'a Store,
    /// Never empty.
    pub(super) parts: &'a [Part<'a>],
    pub(super) id: Option<Id<'a>>,
    pub(super) mode: Mode,
}

impl<'a> Exchange<'a> {
    /// One with the parts' own store.
    #[inline]
    pub(super) fn new(parts: &'a [Part<'a>], id: Option<&'a str>, mode: Mode) -> Self {
        let policy = parts[0].policy;
        let ttl = policy.settings.id_ttl;
        Self {
            store: &policy.store,
            parts,
            id: id.map(|text| Id { text, ttl }),
            mode,
        }
    }

    pub(super) async fn run(self) -> Result<Decision> {
        let mut decision = Decision::blank();
        let attempt = self.attempt_on_all(None, &mut decision.0);
        self.finish(attempt, decision).await
    }

    /// Goes on from an [attempt](Self::attempt) until `decision` has the answer.
    pub(super) async fn finish(
        self,
        mut attempt: Attempt<'a>,
        mut decision: Decision,
    ) -> Result<Decision> {
        let mut tries = 0;
        while let Err(delay) = attempt {
            let unloaded = match delay {
                Delay::Waiting(reply, _timer) => {
                    decision.0.reply.read(&reply.await?)?;
                    attempt = read(with_meters(self.parts), self.mode, &mut decision.0);
                    continue;
                }
                Delay::WrongWindow => None,
                Delay::Unloaded(position) => Some(&self.parts[position]),
                Delay::Failed(error) => return Err(error),
            };
            tries += 1;
            let now = decision.0.reply.now();
            // Boxed, so that the usual call does not carry the state of a load.
            Box::pin(self.make_ready(unloaded, now, tries)).await?;
            attempt = self.attempt_on_all(Some(now), &mut decision.0);
        }
        Ok(decision)
    }

    fn attempt_on_all(self, store_time: Option<UnixMillis>, details: &mut Details) -> Attempt<'a> {
        self.attempt(with_meters(self.parts), store_time, details)
    }

    /// Prepares the charges, hands them to the store, and reads its reply if that comes at once.
    #[inline(always)]
    pub(super) fn attempt(
        self,
        parts: impl WithMeters<'a>,
        store_time: Option<UnixMillis>,
        details: &mut Details,
    ) -> Attempt<'a> {
        let mut charges = SmallVec::<[_; 4]>::new();
        for &is_for_cost in self.mode.rounds() {
            for (part, meters) in parts.clone() {
                let (policy, cost) = (part.policy, if is_for_cost { part.cost() } else { 0 });
                // In memory, a second try at each window's start costs less than reading the clock.
                let now =
                    || store_time.or_else(|| (!policy.is_in_memory).then(|| policy.guess_time()));
                for meter in meters {
                    let (nonce, in_window) = (nonce::next(), meter.in_window(now).transpose()?);
                    let checked = *in_window.as_ref().unwrap_or(&meter.checked);
                    let charge =
                        SubjectCharge::new(&meter.pattern, &part.subject, checked, cost, nonce);
                    charges.push(charge.forced(self.mode == Mode::Force));
                }
            }
        }
        if charges.is_empty() {
            details.answer_without_outcomes(SystemClock.now(), false)?;
        } else {
            self.send(&charges, &mut details.reply)?;
        }
        read(parts, self.mode, details)
    }

    #[inline(always)]
    fn send(self, each: &[SubjectCharge<'_>], reply: &mut ChargeReply) -> Attempt<'a> {
        let (mut charges, policy) = (Charges::new(each)?, self.parts[0].policy);
        let id_key;
        if let Some(id @ Id { ttl, .. }) = self.id {
            id_key = id.key(self.parts);
            charges = charges.with_id(OperationId { key: &id_key, ttl });
        }
        if !self.mode.writes() {
            charges = charges.dry_run();
        }
        let timer = self
            .is_shared()
            .then(|| policy.telemetry.time_store(&policy.settings.name));
        match self.store.charge(&charges, reply) {
            Answer::Now(answered) => Ok(answered?),
            Answer::Later(reply) => Err(Delay::Waiting(reply, timer)),
        }
    }

    /// Whether the store is the policies' own, and not its stand-in.
    #[inline]
    fn is_shared(self) -> bool {
        Arc::ptr_eq(self.store, &self.parts[0].policy.store)
    }

    /// Makes ready for another try, which for an `unloaded` quota means loading it, or gives up.
    async fn make_ready(
        self,
        unloaded: Option<&Part<'_>>,
        now: UnixMillis,
        tries: usize,
    ) -> Result<()> {
        if self.is_shared() {
            self.parts
                .iter()
                .for_each(|part| part.policy.learn_time(now));
        }
        let Some(part) = unloaded else {
            return (tries < MAX_TRIES)
                .then_some(())
                .ok_or_else(always_outside_the_window);
        };
        let (policy, meter) = (part.policy, &part.meters()[0]);
        // Joined quotas are loaded one at a time, and each takes a try.
        if tries >= MAX_TRIES + self.parts.len() - 1 {
            let (name, cause) = (
                &policy.settings.name,
                "a top-up or the period's end overtook it",
            );
            return Err(Error::new(
                ErrorKind::LoadFailed,
                format!("the quota {name:?} was loaded {MAX_TRIES} times, and each time {cause}"),
            ));
        }
        let loader = policy.loader.as_ref().ok_or_else(unexpected_reply)?;
        let (key, calendar) = (meter.pattern.key(&part.subject), meter.calendar.as_ref());
        loader
            .load(self.store, &key, part.subject.text(), calendar)
            .await
    }
}
