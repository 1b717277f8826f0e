//! Sweepers, run on demand, by a timer, or by every thousandth write.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use counterstore_conformance::libtest_mimic::Trial;
use counterstore_conformance::{Ability, Time};
use counterstore_core::charges::{Answer, ChargeReply, Charges};
use counterstore_core::driver::evaluate;
use counterstore_core::{CounterStore, List, Reply, Result, UnixMillis, async_trait};
use parking_lot::Mutex;

use super::{Broken, Flaw, caught, spared};
use crate::driver::Table;
use Mistake::*;
use Trigger::*;

#[derive(Clone, Copy, Debug)]
struct Sweeper(Mistake, Trigger);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    Sound,
    OneMillisecondEarly,
    ASecondEarly,
    NoRecheck,
    TrustsAStaleIndex,
    LeavesFields,
    ClearsFieldsLater,
    ClearsFieldsByPrefix,
    IndexesOnlyNewKeys,
    ChargesAreNotIndexed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trigger {
    OnDemand,
    Timer(Time),
    Writes,
}

pub(super) fn trials() -> Vec<Trial> {
    const SPARES: &str = "sweeping::a_sweep_takes_no_live_key_and_leaves_no_field";
    const RACES: &str = "sweeping::a_key_recreated_during_a_sweep_stays";
    const LONG: &str = "sweeping::keys_recreated_during_a_long_sweep_stay";
    const FINDS: &str = "sweeping::a_sweep_finds_every_expired_key";
    let (timer, real_timer) = (Timer(Time::Settable), Timer(Time::Real));
    let mistakes = [
        (
            OneMillisecondEarly,
            &[OnDemand, timer][..],
            SPARES,
            "lives for 1 ms more",
        ),
        (ASecondEarly, &[Writes, real_timer], SPARES, "after a sweep"),
        (
            TrustsAStaleIndex,
            &[OnDemand, timer, real_timer],
            SPARES,
            "a live key",
        ),
        (
            LeavesFields,
            &[OnDemand, Writes],
            SPARES,
            "swept and recreated",
        ),
        (ClearsFieldsByPrefix, &[OnDemand], SPARES, "missing: \"f\""),
        (
            NoRecheck,
            &[OnDemand, timer, real_timer],
            RACES,
            "check each deadline again",
        ),
        (NoRecheck, &[OnDemand], LONG, "check each deadline again"),
        (
            ClearsFieldsLater,
            &[OnDemand],
            RACES,
            "check each deadline again",
        ),
        (
            IndexesOnlyNewKeys,
            &[OnDemand],
            FINDS,
            "unwanted: \"gained an expiry\"",
        ),
        (
            ChargesAreNotIndexed,
            &[OnDemand],
            FINDS,
            "unwanted: \"made by charge\"",
        ),
    ];
    let mut trials = Vec::new();
    for (mistake, triggers, case, cause) in mistakes {
        trials.extend(
            triggers
                .iter()
                .map(|trigger| caught(Sweeper(mistake, *trigger), case, cause)),
        );
    }
    let sound = [
        (OnDemand, SPARES),
        (OnDemand, RACES),
        (OnDemand, LONG),
        (OnDemand, FINDS),
        (timer, SPARES),
        (real_timer, RACES),
    ];
    trials.extend(sound.map(|(trigger, case)| spared(Sweeper(Sound, trigger), case)));
    trials
}

#[derive(Debug, Default)]
struct State {
    /// Every deadline that a key has had.
    index: BTreeSet<(UnixMillis, String)>,
    writes: u64,
}

#[async_trait]
impl Flaw for Sweeper {
    type State = Mutex<State>;

    async fn apply(self, store: &Broken<Self>, list: List<'_>) -> Result<Reply> {
        let reply = self.write(store, list)?;
        let writes = store.state.lock().writes;
        if self.1 == Writes && writes.is_multiple_of(1000) {
            self.sweep(store).await;
        }
        Ok(reply)
    }

    fn charge<'s>(
        self,
        store: &'s Broken<Self>,
        charges: &Charges<'_>,
        reply: &mut ChargeReply,
    ) -> Answer<'s> {
        match self.0 {
            ChargesAreNotIndexed => store.honest.charge(charges, reply),
            _ => Answer::Now(charges.with_list(|list| reply.read(&self.write(store, list)?))),
        }
    }

    async fn sweep(self, store: &Broken<Self>) {
        let early = match self.0 {
            OneMillisecondEarly => 1,
            ASecondEarly => 1000,
            _ => 0,
        };
        let (table, cutoff) = (&store.honest.table, store.honest.clock.now() + early);
        let mut due = {
            let index = &mut store.state.lock().index;
            let later = index.split_off(&(cutoff + 1, String::new()));
            std::mem::replace(index, later)
        };
        let expired = |table: &Table, key: &str| {
            table
                .heads
                .get(key)
                .is_some_and(|head| !head.is_live(cutoff))
        };
        if self.0 == NoRecheck {
            due.retain(|(_, key)| expired(&table.lock(), key));
            self.round_trip().await;
        }
        let mut removed = Vec::new();
        for (_, key) in due {
            let mut table = table.lock();
            match self.0 {
                NoRecheck | TrustsAStaleIndex => table.remove(&key),
                _ if !expired(&table, &key) => continue,
                LeavesFields | ClearsFieldsLater => drop(table.heads.remove(&key)),
                ClearsFieldsByPrefix => {
                    table.heads.remove(&key);
                    table.fields.retain(|other, _| !other.starts_with(&key));
                }
                _ => table.remove(&key),
            }
            removed.push(key);
        }
        if self.0 == ClearsFieldsLater {
            self.round_trip().await;
            table.lock().fields.retain(|key, _| !removed.contains(key));
        }
    }

    fn opened(self, store: &Arc<Broken<Self>>) {
        let (Timer(_), store) = (self.1, store.clone()) else {
            return;
        };
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(20)).await;
                self.sweep(&store).await;
            }
        });
    }

    fn time(self) -> Time {
        match self.1 {
            Timer(time) => time,
            _ => Time::Settable,
        }
    }

    fn abilities(self) -> &'static [Ability] {
        if self.1 == OnDemand {
            &[Ability::Sweep]
        } else {
            &[]
        }
    }
}

impl Sweeper {
    fn write(self, store: &Broken<Self>, list: List<'_>) -> Result<Reply> {
        let (mut table, mut state) = (store.honest.table.lock(), store.state.lock());
        let (reply, changes) = evaluate(list, store.honest.clock.now(), &mut *table)?;
        for change in &changes {
            let indexed = self.0 != IndexesOnlyNewKeys || !table.heads.contains_key(change.key);
            let deadline = change
                .head
                .as_ref()
                .and_then(|head| head.expires_at)
                .filter(|_| indexed);
            state
                .index
                .extend(deadline.map(|deadline| (deadline, change.key.into())));
        }
        table.commit(changes);
        state.writes += 1;
        Ok(reply)
    }

    async fn round_trip(self) {
        match self.1 {
            Timer(_) => tokio::time::sleep(Duration::from_millis(2)).await,
            _ => tokio::task::yield_now().await,
        }
    }
}
