//! Lists of one charge, batched for `lua/charges.lua`.

use counterstore_core::driver::{MeterWrite, evaluate_charge};
use counterstore_core::{Charge, Charged, List, Meter, Op, UnixMillis};

use super::{Key, Pack, ScriptCall, needs_of, prefixed, replies};

/// Positions in `KEYS` and the lengths of runs travel as one byte.
pub(crate) const MAX_CHARGES: usize = u8::MAX as usize;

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
/// Equal charges on one meter become one run, so that the script's work on a hot key does not
/// grow with its callers. The charges on each key stay in order.
pub(crate) fn pack<'a>(
    charges: impl Iterator<Item = &'a LoneCharge>,
    call: &mut ScriptCall<'a>,
) -> Vec<u8> {
    let mut positions = Vec::new();
    // By key: the first charge of its latest run, and where that run's length is.
    let mut runs: Vec<(&LoneCharge, usize)> = Vec::new();
    let mut terms = None;
    for charge in charges {
        let key = call.declare(&charge.key);
        positions.push(key as u8);
        let run = (charge, call.input.len() + 1);
        match runs.get_mut(key) {
            Some((first, length_at)) if first.terms() == charge.terms() => {
                call.input[*length_at] += 1;
                continue;
            }
            Some(latest) => *latest = run,
            None => runs.push(run),
        }
        call.input.byte(key as u8 + 1).byte(1).count(charge.nonce);
        if terms.replace(charge.terms()) == Some(charge.terms()) {
            call.input.byte(0);
        } else {
            call.needs |= needs_of(charge.meter);
            call.input.meter(charge.meter).count(charge.cost);
        }
    }
    positions
}

/// Works out what each charge of a batch gave, from what the meters held before it.
pub(crate) struct Replay<'a> {
    pub(crate) now: UnixMillis,
    unread: &'a [u8],
    meters: Vec<(Option<&'a [u8]>, Option<MeterWrite>)>,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(mut reply: &'a [u8]) -> Option<Self> {
        let now = replies::number(&mut reply)?;
        Some(Self {
            now,
            unread: reply,
            meters: Vec::new(),
        })
    }

    /// Takes the charges in the order in which they were packed.
    pub(crate) fn next(&mut self, charge: &LoneCharge, position: u8) -> Option<Charged> {
        let LoneCharge {
            meter, cost, nonce, ..
        } = *charge;
        if usize::from(position) == self.meters.len() {
            let before = match self.unread.strip_prefix(&[0]) {
                Some(rest) => {
                    self.unread = rest;
                    None
                }
                None => Some(self.unread.split_off(..stored_size(meter))?),
            };
            self.meters.push((before, None));
        }
        let (before, latest) = self.meters.get_mut(usize::from(position))?;
        let value = latest.as_ref().map(MeterWrite::value).or(*before);
        // The key only words a fault, and the script has ruled those out.
        let charge = Charge {
            key: "meter",
            meter,
            cost,
            nonce,
        };
        let (charged, write) = evaluate_charge(&charge, self.now, value).ok()?;
        if write.is_some() {
            *latest = write;
        }
        Some(charged)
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
