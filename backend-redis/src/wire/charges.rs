//! Lists that hold only charges, batched for `lua/charges.lua`.
//!
//! Charges travel in groups that are alike but for their neighbouring keys: the first and last
//! key's 16-bit positions in `KEYS`, the charges' place in their lists, how many times each is
//! made, the meter, the cost, and a nonce for each key.

use counterstore_core::driver::{MeterWrite, evaluate_charge};
use counterstore_core::{Charge, Charged, List, Meter, Op, UnixMillis};
use smallvec::SmallVec;

use super::{Key, Pack, ScriptCall, needs_of, prefixed, replies};
use crate::script::Needs;

/// How many times a charge is made travels as one byte.
pub(crate) const MAX_LISTS: usize = u8::MAX as usize;

// A charge's place in its list.
const ALONE: u8 = 0;
const NOT_LAST: u8 = 1;
const LAST: u8 = 2;
const LAST_OF_DRY_RUN: u8 = 3;

/// What a reply has in place of a missing meter.
const NOTHING: u8 = 0;

/// What each charge of one list gave.
pub(crate) type Verdicts = SmallVec<[Charged; 1]>;

/// Where the key of each charge of a batch is among the call's keys.
pub(crate) type Positions = SmallVec<[u16; 8]>;

pub(crate) struct ChargeList {
    charges: SmallVec<[OwnedCharge; 1]>,
    pub(crate) dry_run: bool,
}

struct OwnedCharge {
    key: Key,
    meter: Meter,
    cost: u64,
    nonce: u64,
}

impl ChargeList {
    /// `None` if the list has another operation, or an id, whose record only Lua can write.
    pub(crate) fn of(list: List<'_>, prefix: &str) -> Option<Self> {
        if list.id().is_some() {
            return None;
        }
        let mut charges = SmallVec::with_capacity(list.ops().len());
        for op in list.ops() {
            let Op::Charge(charge) = op else {
                return None;
            };
            charges.push(OwnedCharge {
                key: prefixed(prefix, charge.key),
                meter: charge.meter,
                cost: charge.cost,
                nonce: charge.nonce,
            });
        }
        let dry_run = list.is_dry_run();
        Some(Self { charges, dry_run })
    }

    pub(crate) fn len(&self) -> usize {
        self.charges.len()
    }

    fn place_of(&self, index: usize) -> u8 {
        match index {
            _ if index + 1 < self.len() => NOT_LAST,
            _ if self.dry_run => LAST_OF_DRY_RUN,
            0 => ALONE,
            _ => LAST,
        }
    }
}

/// One charge for the script to make, `times` times.
struct Step<'a> {
    charge: &'a OwnedCharge,
    position: u16,
    place: u8,
    times: u8,
}

impl Step<'_> {
    /// Whether both are whole lists, with the same meter and cost.
    fn is_like(&self, other: &Self) -> bool {
        (self.place, other.place) == (ALONE, ALONE)
            && (self.charge.meter, self.charge.cost) == (other.charge.meter, other.charge.cost)
    }
}

/// Packs at most [`MAX_LISTS`] lists.
///
/// Equal lone charges that follow each other on one meter travel as one and a count, so the
/// script's work on a hot key does not grow with its callers.
pub(crate) fn pack<'a>(
    lists: impl Iterator<Item = &'a ChargeList>,
    call: &mut ScriptCall<'a>,
) -> Positions {
    let mut steps: SmallVec<[Step<'_>; 4]> = SmallVec::new();
    // By key, the index of its latest step.
    let mut latest: SmallVec<[usize; 4]> = SmallVec::new();
    let mut positions = Positions::new();
    for list in lists {
        for (index, charge) in list.charges.iter().enumerate() {
            let position = call.declare(&charge.key);
            let step = Step {
                charge,
                position: position as u16,
                place: list.place_of(index),
                times: 1,
            };
            positions.push(step.position);
            match latest.get_mut(position) {
                Some(&mut earlier) if steps[earlier].is_like(&step) => {
                    steps[earlier].times += 1;
                    continue;
                }
                Some(earlier) => *earlier = steps.len(),
                None => latest.push(steps.len()),
            }
            steps.push(step);
        }
    }
    let alike = |a: &Step<'_>, b: &Step<'_>| {
        a.is_like(b) && a.times == b.times && a.position + 1 == b.position
    };
    for group in steps.chunk_by(alike) {
        pack_group(group, call);
    }
    positions
}

fn pack_group(group: &[Step<'_>], call: &mut ScriptCall<'_>) {
    let (first, input) = (&group[0], &mut call.input);
    call.needs |= needs_of(first.charge.meter);
    if first.place != ALONE {
        call.needs |= Needs::UNDO;
    }
    input.reserve(40 + 8 * group.len());
    input.extend((first.position + 1).to_le_bytes());
    input.extend((first.position + group.len() as u16).to_le_bytes());
    input.byte(first.place).byte(first.times);
    input.meter(first.charge.meter).count(first.charge.cost);
    for step in group {
        input.count(step.charge.nonce);
    }
}

/// Works out what each list of a batch gave, from what the meters held before it.
pub(crate) struct Replay<'a> {
    pub(crate) now: UnixMillis,
    unread: &'a [u8],
    positions: std::slice::Iter<'a, u16>,
    meters: SmallVec<[Held<'a>; 4]>,
    /// What the current list has overwritten.
    journal: Vec<(usize, Held<'a>)>,
}

enum Held<'a> {
    Before(Option<&'a [u8]>),
    Written(MeterWrite),
}

impl<'a> Replay<'a> {
    pub(crate) fn new(mut reply: &'a [u8], positions: &'a [u16]) -> Option<Self> {
        Some(Self {
            now: replies::number(&mut reply)?,
            unread: reply,
            positions: positions.iter(),
            meters: SmallVec::new(),
            journal: Vec::new(),
        })
    }

    /// Takes the lists in the order in which they were packed. `None` means a malformed reply.
    pub(crate) fn next(&mut self, list: &ChargeList) -> Option<Verdicts> {
        let mut verdicts = Verdicts::with_capacity(list.len());
        let mut cancelled = list.dry_run;
        for charge in &list.charges {
            let position = usize::from(*self.positions.next()?);
            let (charged, write) = self.evaluate(charge, position)?;
            cancelled |= !charged.is_admitted();
            verdicts.push(charged);
            if let Some(write) = write {
                let before = std::mem::replace(&mut self.meters[position], Held::Written(write));
                if list.dry_run || list.len() > 1 {
                    self.journal.push((position, before));
                }
            }
        }
        while cancelled && let Some((position, before)) = self.journal.pop() {
            self.meters[position] = before;
        }
        self.journal.clear();
        Some(verdicts)
    }

    fn evaluate(
        &mut self,
        charge: &OwnedCharge,
        position: usize,
    ) -> Option<(Charged, Option<MeterWrite>)> {
        if position == self.meters.len() {
            let before = self.read(charge.meter)?;
            self.meters.push(before);
        }
        let value = match &self.meters[position] {
            Held::Before(value) => *value,
            Held::Written(write) => Some(write.value()),
        };
        let charge = Charge {
            // The key only words a fault, and the script has ruled those out.
            key: "meter",
            meter: charge.meter,
            cost: charge.cost,
            nonce: charge.nonce,
        };
        evaluate_charge(&charge, self.now, value).ok()
    }

    fn read(&mut self, meter: Meter) -> Option<Held<'a>> {
        let is_missing = *self.unread.first()? == NOTHING;
        let size = if is_missing { 1 } else { meter.stored_len() };
        let value = self.unread.split_off(..size)?;
        Some(Held::Before((!is_missing).then_some(value)))
    }
}
