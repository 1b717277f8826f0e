//! Lists that hold only charges, batched for `lua/charges.lua`.
//!
//! A charge is how many times to make it, its place in its list, its key's 16-bit position in
//! `KEYS`, its meter, its cost and its nonce.

use counterstore_core::driver::{MeterWrite, evaluate_charge};
use counterstore_core::{Charge, Charged, List, Meter, Op, UnixMillis};
use smallvec::SmallVec;

use super::{Key, Pack, ScriptCall, needs_of, prefixed, replies};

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

/// Packs at most [`MAX_LISTS`] lists.
///
/// Equal lone charges that follow each other on one meter travel as one and a count, so the
/// script's work on a hot key does not grow with its callers.
pub(crate) fn pack<'a>(
    lists: impl Iterator<Item = &'a ChargeList>,
    call: &mut ScriptCall<'a>,
) -> Positions {
    // By key: its latest charge, if that is a lone one, and where its count is in the input.
    let mut latest: SmallVec<[Option<(&OwnedCharge, usize)>; 8]> = SmallVec::new();
    let mut positions = Positions::new();
    for list in lists {
        for (index, charge) in list.charges.iter().enumerate() {
            let (position, place) = (call.declare(&charge.key), list.place_of(index));
            positions.push(position as u16);
            if position == latest.len() {
                latest.push(None);
            }
            if let (ALONE, Some((earlier, times_at))) = (place, latest[position])
                && (earlier.meter, earlier.cost) == (charge.meter, charge.cost)
            {
                call.input[times_at] += 1;
                continue;
            }
            latest[position] = (place == ALONE).then_some((charge, call.input.len()));
            call.needs |= needs_of(charge.meter);
            call.input.extend([1, place]);
            call.input.extend((position as u16 + 1).to_le_bytes());
            call.input
                .meter(charge.meter)
                .count(charge.cost)
                .count(charge.nonce);
        }
    }
    positions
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
            cancelled |= !matches!(charged, Charged::Admitted { .. });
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
