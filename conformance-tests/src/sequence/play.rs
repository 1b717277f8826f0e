//! Runs the steps of one sequence.

use counterstore_core::{Outcome, UnixMillis};

use super::HORIZON;
use super::compare::opaque_bytes;
use super::intent::{Move, Plan, Request, Step};
use super::judge::Judge;
use super::resolve::{Resolver, records};
use crate::Time;
use crate::call::{Call, get, restore};
use crate::failure::Check;
use crate::session::Session;

/// The longest that one step waits for a real clock.
const LONGEST_WAIT_MS: i64 = 12;

pub(super) async fn play(session: Session, plan: &Plan) -> Check {
    let judge = Judge::new(session).await?;
    let mut player = Player {
        plan,
        judge,
        resolver: Resolver::new(plan),
        keys: Vec::new(),
        last_with_id: None,
    };
    player.play().await
}

struct Player<'p> {
    plan: &'p Plan,
    judge: Judge,
    resolver: Resolver<'p>,
    /// Every key that a call has named.
    keys: Vec<String>,
    last_with_id: Option<Request>,
}

impl Player<'_> {
    async fn play(&mut self) -> Check {
        for step in &self.plan.steps {
            match step {
                Step::Apply(request) => self.apply(request).await?,
                Step::Retry => {
                    if let Some(request) = self.last_with_id.take() {
                        self.apply(&request).await?;
                    }
                }
                Step::Clock(step) => self.judge.go_to(self.destination(*step)).await?,
                Step::Copy { from, to } => self.copy(from, to).await?,
                Step::List { prefix } => self.judge.list(prefix).await?,
            }
        }
        self.read_everything().await
    }

    async fn apply(&mut self, request: &Request) -> Check {
        let now = self.judge.now;
        let records = records(request, now);
        let call = self
            .resolver
            .call(request, &records, &self.judge.model, now);
        self.keys.extend(call.keys().into_iter().map(String::from));
        if let Some(reply) = self.judge.apply(call.clone(), request.shortcut).await? {
            self.resolver.observe(request, &call, &reply);
            if call.id.is_some() && !call.dry_run && !reply.refused() {
                self.last_with_id = Some(request.with_costs_of(&call.ops));
            }
        }
        Ok(())
    }

    async fn copy(&mut self, from: &str, to: &str) -> Check {
        let reply = self.judge.apply(get(from).into(), false).await?;
        if let Some(Outcome::Record(Some(record))) =
            reply.and_then(|mut reply| reply.outcomes.pop())
        {
            if let Some(bytes) = opaque_bytes(&record) {
                self.judge.model.learn(from, bytes);
            }
            self.keys.push(to.into());
            self.judge
                .apply(restore(to, &record, true).into(), false)
                .await?;
        }
        Ok(())
    }

    /// Finds writes that no later step happened to look at.
    async fn read_everything(&mut self) -> Check {
        self.keys.sort();
        self.keys.dedup();
        let reads: Vec<_> = self.keys.iter().map(|key| get(key)).collect();
        if !reads.is_empty() {
            self.judge.apply(Call::of(reads), false).await?;
        }
        Ok(())
    }

    fn destination(&self, step: Move) -> UnixMillis {
        let now = self.judge.now;
        let deadlines = || {
            self.judge
                .model
                .deadlines()
                .filter_map(|(_, deadline)| deadline)
        };
        let period = self.plan.period_ms.cast_signed();
        let wanted = match step {
            Move::By(millis) => now + millis,
            Move::Thousandths(part) => now + period * part / 1000,
            Move::ToEdge { index, offset } => {
                let others = self
                    .resolver
                    .retry_times
                    .iter()
                    .copied()
                    .chain([(now / period + 1) * period]);
                let mut edges: Vec<_> = deadlines()
                    .chain(others)
                    .filter(|edge| *edge > now)
                    .collect();
                edges.sort_unstable();
                edges.dedup();
                edges[index % edges.len()] + offset
            }
        };
        match self.judge.session.context.time {
            Time::Real => wanted.clamp(now, now + LONGEST_WAIT_MS),
            _ if wanted > HORIZON => now,
            Time::ForwardOnly => wanted.max(now),
            // Whether an expired key comes back depends on whether it was reclaimed yet.
            Time::Settable => {
                let expired = deadlines().filter(|deadline| *deadline <= now);
                expired.fold(wanted.max(super::START), i64::max)
            }
        }
    }
}
