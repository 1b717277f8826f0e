//! A driver with a `charge` of its own, beside an honest `apply`.

use std::collections::BTreeMap;

use counterstore_conformance::Ability;
use counterstore_conformance::libtest_mimic::Trial;
use counterstore_core::charges::{Answer, ChargeReply, Charges, SubjectCharge};
use counterstore_core::driver::{Body, Changes, Head, evaluate};
use counterstore_core::{Charge, List, Op, Outcomes, Reply, Result, UnixMillis, async_trait};
use parking_lot::Mutex;

use super::{Broken, Flaw, caught_and_spared};
use crate::driver::Table;
use Charging::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Charging {
    OwnCharge,
    OneAtATime,
    RepeatedKeyChargedOnce,
    SubjectsCutAt(usize),
    SubjectsNotEscaped,
    KeysWithoutTheirEnd,
    PeeksWrite,
    ForceIgnored,
    IdsIgnored,
    OverwritesOtherTypes,
    LeavesAnExpiredHashesFields,
    KeepsTheFirstDeadline,
    UnlocksBeforeWriting,
    ReadsTheClockFirst,
    IgnoresAFullTable,
    IsNotLogged,
}

pub(super) fn trials() -> Vec<Trial> {
    const SEVERAL: &str = "charges::several_subjects_are_charged_all_or_none";
    const LENGTHS: &str = "charges::subjects_of_every_length_stay_apart";
    const MEETS: &str = "charges::a_charge_meets_what_a_list_left";
    const ANSWER: &str = "the answer of `charge`";
    const STORED: &str = "what `charge` left";
    caught_and_spared(
        OwnCharge,
        &[
            (OneAtATime, SEVERAL, STORED),
            (RepeatedKeyChargedOnce, SEVERAL, ANSWER),
            (SubjectsCutAt(32), LENGTHS, STORED),
            (SubjectsCutAt(255), LENGTHS, STORED),
            (SubjectsNotEscaped, LENGTHS, STORED),
            (
                KeysWithoutTheirEnd,
                "charges::patterns_that_look_alike_stay_apart",
                ANSWER,
            ),
            (
                PeeksWrite,
                "charges::a_peek_answers_and_writes_nothing",
                STORED,
            ),
            (
                ForceIgnored,
                "charges::a_forced_charge_passes_the_limit",
                ANSWER,
            ),
            (
                IdsIgnored,
                "charges::an_id_replays_whichever_way_it_came",
                ANSWER,
            ),
            (OverwritesOtherTypes, MEETS, ANSWER),
            (LeavesAnExpiredHashesFields, MEETS, "unwanted: \"old\""),
            (
                KeepsTheFirstDeadline,
                "charges::every_meter_agrees_as_time_passes",
                "its deadline",
            ),
            (
                UnlocksBeforeWriting,
                "charges::charges_and_lists_at_once_lose_nothing",
                "expected: ",
            ),
            (
                ReadsTheClockFirst,
                "charges::a_charge_reads_the_clock_after_locking",
                "read after locking",
            ),
            (
                IgnoresAFullTable,
                "abilities::a_full_store_admits_no_charge_that_it_cannot_keep",
                "a live key",
            ),
            (
                IsNotLogged,
                "reopening::what_was_charged_survives",
                "remaining",
            ),
        ],
    )
}

impl Charging {
    fn keys(self, charges: &Charges<'_>) -> Vec<String> {
        let spell = |charge: &SubjectCharge<'_>| {
            let (head, tail) = charge.pattern().ends();
            let mut pieces = [head, charge.subject().tag(), tail];
            match self {
                SubjectsCutAt(bytes) => {
                    pieces[1] = &pieces[1][..pieces[1].floor_char_boundary(bytes)]
                }
                SubjectsNotEscaped if pieces[1].len() < 50 => pieces[1] = charge.subject().text(),
                KeysWithoutTheirEnd => pieces[2] = "}",
                _ => {}
            }
            pieces.concat()
        };
        charges.each().iter().map(spell).collect()
    }

    fn decide<'a>(
        self,
        list: List<'a>,
        now: UnixMillis,
        table: &mut Table,
    ) -> Result<(Reply, Changes<'a>)> {
        if matches!(self, OneAtATime | RepeatedKeyChargedOnce) {
            let (mut outcomes, mut changes) = (Outcomes::new(), Changes::new());
            for op in list.ops().chunks(1) {
                let (reply, change) = evaluate(List::new(op)?, now, table)?;
                outcomes.extend(reply.outcomes);
                changes.extend(change);
            }
            let reply = Reply {
                now,
                outcomes,
                replayed: false,
            };
            changes.retain(|_| self == OneAtATime || !reply.refused());
            return Ok((reply, changes));
        }
        for key in list.keys().filter(|_| self == OverwritesOtherTypes) {
            table
                .heads
                .retain(|other, head| other != key || matches!(head.body, Body::Value(_)));
        }
        let (reply, mut changes) = evaluate(list, now, table)?;
        for change in &mut changes {
            change.clear_fields &= self != LeavesAnExpiredHashesFields;
            let old = table.heads.get(change.key).filter(|old| old.is_live(now));
            if let (KeepsTheFirstDeadline, Some(old), Some(head)) = (self, old, &mut change.head) {
                head.expires_at = old.expires_at;
            }
        }
        Ok((reply, changes))
    }

    fn run(self, store: &Broken<Self>, list: List<'_>) -> Result<Reply> {
        let early = store.honest.clock.now();
        if self == ReadsTheClockFirst {
            std::thread::yield_now();
        }
        let mut table = store.honest.table.lock();
        let now = if self == ReadsTheClockFirst {
            early
        } else {
            store.honest.clock.now()
        };
        if table.capacity.is_some() {
            let (reply, _) = evaluate(list, now, &mut *table)?;
            return table
                .apply(list, now)
                .or_else(|full| (self == IgnoresAFullTable).then_some(reply).ok_or(full));
        }
        let (reply, changes) = self.decide(list, now, &mut table)?;
        if self == UnlocksBeforeWriting {
            parking_lot::MutexGuard::unlocked(&mut table, std::thread::yield_now);
        }
        for change in changes
            .iter()
            .filter(|change| self == IsNotLogged && table.heads.contains_key(change.key))
        {
            store
                .state
                .lock()
                .entry(change.key.into())
                .or_insert_with(|| table.heads[change.key].clone());
        }
        table.commit(changes);
        Ok(reply)
    }
}

#[async_trait]
impl Flaw for Charging {
    /// What the log still holds for keys that were changed only in the table.
    type State = Mutex<BTreeMap<String, Head>>;

    fn charge<'s>(
        self,
        store: &'s Broken<Self>,
        charges: &Charges<'_>,
        reply: &mut ChargeReply,
    ) -> Answer<'s> {
        let keys = self.keys(charges);
        Answer::Now(charges.with_list(|list| {
            let ops = list.ops().iter().zip(&keys).map(|(op, key)| match op {
                Op::Charge(charge) => Op::Charge(Charge {
                    key,
                    force: charge.force && self != ForceIgnored,
                    ..*charge
                }),
                other => *other,
            });
            let ops: Vec<_> = ops.collect();
            let mut own = List::new(&ops)?;
            if let Some(id) = list.id().filter(|_| self != IdsIgnored) {
                own = own.with_id(id)?;
            }
            if list.is_dry_run() && self != PeeksWrite {
                own = own.dry_run();
            }
            reply.read(&self.run(store, own)?)
        }))
    }

    fn reopened(self, store: &Broken<Self>) {
        store
            .honest
            .table
            .lock()
            .heads
            .append(&mut store.state.lock());
    }

    fn abilities(self) -> &'static [Ability] {
        &[Ability::Reopen, Ability::FillUp]
    }
}
