//! Lists of one charge, batched for `lua/charges.lua`.

use counterstore_core::driver::{MeterWrite, evaluate_charge, unexpected_reply};
use counterstore_core::{Charge, Charged, List, Meter, Op, Result, UnixMillis};
use smallvec::SmallVec;

use super::{Key, Pack, ScriptCall, needs_of, prefixed, replies};

/// Positions in `KEYS` and counts of equal charges travel as one byte.
pub(crate) const MAX_CHARGES: usize = u8::MAX as usize;

// What a reply has in place of a meter.
const NOTHING: u8 = 0;
const SOMETHING_ELSE: u8 = 1;

pub(crate) struct LoneCharge {
    key: Key,
    meter: Meter,
    cost: u64,
    nonce: u64,
}

impl LoneCharge {
    pub(crate) fn of(list: List<'_>, prefix: &str) -> Option<Self> {
        match *list.ops() {
            [
                Op::Charge(Charge {
                    key,
                    meter,
                    cost,
                    nonce,
                }),
            ] if list.id().is_none() && !list.is_dry_run() => Some(Self {
                key: prefixed(prefix, key),
                meter,
                cost,
                nonce,
            }),
            _ => None,
        }
    }

    fn terms(&self) -> (Meter, u64) {
        (self.meter, self.cost)
    }
}

/// Packs at most [`MAX_CHARGES`] charges, and returns the position of each one's key.
///
/// Equal charges on one meter travel as one and a count, so the script's work on a hot key does
/// not grow with its callers. A charge that differs from the first on its key is left out.
pub(crate) fn pack<'a>(
    charges: impl Iterator<Item = &'a LoneCharge>,
    call: &mut ScriptCall<'a>,
) -> Vec<Option<u8>> {
    // By key: its first charge, and how many there are.
    let mut runs: SmallVec<[(&LoneCharge, u8); 1]> = SmallVec::new();
    let positions = charges.map(|charge| {
        let position = call.declare(&charge.key);
        match runs.get_mut(position) {
            Some((first, times)) if first.terms() == charge.terms() => *times += 1,
            Some(_) => return None,
            None => runs.push((charge, 1)),
        }
        Some(position as u8)
    });
    let positions = positions.collect();

    call.input.reserve(runs.len() * 8 + 64);
    for (first, _) in &runs {
        call.input.count(first.nonce);
    }
    let mut last_key = 0;
    for group in runs.chunk_by(|a, b| (a.0.terms(), a.1) == (b.0.terms(), b.1)) {
        let (first, times) = group[0];
        last_key += group.len() as u8;
        call.needs |= needs_of(first.meter);
        call.input
            .byte(last_key)
            .byte(times)
            .count(first.cost)
            .meter(first.meter);
    }
    positions
}

/// Works out what each charge of a batch gave, from what the meters held before it.
pub(crate) struct Replay<'a> {
    pub(crate) now: UnixMillis,
    unread: &'a [u8],
    meters: SmallVec<[Held<'a>; 1]>,
}

enum Held<'a> {
    Before(Option<&'a [u8]>),
    Written(MeterWrite),
    SomethingElse,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(mut reply: &'a [u8]) -> Option<Self> {
        let now = replies::number(&mut reply)?;
        Some(Self {
            now,
            unread: reply,
            meters: SmallVec::new(),
        })
    }

    /// Takes the charges in the order in which they were packed. `Ok(None)` says that the script
    /// left this one alone.
    pub(crate) fn next(&mut self, charge: &LoneCharge, position: u8) -> Result<Option<Charged>> {
        let LoneCharge {
            meter, cost, nonce, ..
        } = *charge;
        if usize::from(position) == self.meters.len() {
            let held = self.read(meter).ok_or_else(unexpected_reply)?;
            self.meters.push(held);
        }
        let held = &mut self.meters[usize::from(position)];
        let value = match held {
            Held::Before(value) => *value,
            Held::Written(write) => Some(write.value()),
            Held::SomethingElse => return Ok(None),
        };
        // The key only words a fault, and the script has ruled those out.
        let charge = Charge {
            key: "meter",
            meter,
            cost,
            nonce,
        };
        let (charged, write) =
            evaluate_charge(&charge, self.now, value).map_err(|_| unexpected_reply())?;
        if let Some(write) = write {
            *held = Held::Written(write);
        }
        Ok(Some(charged))
    }

    fn read(&mut self, meter: Meter) -> Option<Held<'a>> {
        let first = *self.unread.first()?;
        let size = if first > SOMETHING_ELSE {
            stored_size(meter)
        } else {
            1
        };
        let value = self.unread.split_off(..size)?;
        Some(match first {
            NOTHING => Held::Before(None),
            SOMETHING_ELSE => Held::SomethingElse,
            _ => Held::Before(Some(value)),
        })
    }
}

fn stored_size(meter: Meter) -> usize {
    match meter {
        Meter::Calendar { .. } | Meter::FirstHit { .. } => 24,
        Meter::Sliding { .. } => 32,
        Meter::Gcra { .. } => 40,
        Meter::Quota => 56,
    }
}
