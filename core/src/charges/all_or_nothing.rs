//! Charging several meters, all or none.

use crate::driver::{Fault, MeterWrite};
use crate::meter::{self, Verdict};
use crate::{Charge, Charged, UnixMillis};

/// The meters that some charges name, held still. A charge goes by its position.
pub trait Meters {
    /// The value at the charge's key, or `None` if the key is not live.
    fn value(&self, charge: usize) -> Result<Option<&[u8]>, Fault>;

    /// Whether two charges have one key.
    fn share_a_key(&self, charge: usize, other: usize) -> bool;
}

/// Decides `charges` at `now`, in order, each seeing the ones before it. Their keys are not looked
/// at: `meters` knows them.
///
/// `outcomes` and `writes` have a place for each charge, and the latter are empty. If the result is
/// `true`, all were admitted, and `writes` holds the meters to store, new ones among them and no
/// key twice. A failure names the position of its charge.
#[inline]
pub fn charge_all<'a>(
    charges: impl Iterator<Item = &'a Charge<'a>>,
    now: UnixMillis,
    meters: &impl Meters,
    outcomes: &mut [Charged],
    writes: &mut [Option<MeterWrite>],
) -> Result<bool, (usize, Fault)> {
    let mut admitted = true;
    for ((index, charge), outcome) in (0..writes.len()).zip(charges).zip(outcomes) {
        let (earlier, [write, ..]) = writes.split_at_mut(index) else {
            break;
        };
        let twin =
            (0..index).find(|&other| earlier[other].is_some() && meters.share_a_key(index, other));
        let value = match twin {
            Some(twin) => earlier[twin].as_ref().map(MeterWrite::value),
            None => meters.value(index).map_err(|fault| (index, fault))?,
        };
        meter::charge(charge, now, value, Verdict { outcome, write })
            .map_err(|fault| (index, fault))?;
        admitted &= outcome.is_admitted();
        if let Some(twin) = twin.filter(|_| write.is_some()) {
            earlier[twin] = None;
        }
    }
    Ok(admitted)
}
