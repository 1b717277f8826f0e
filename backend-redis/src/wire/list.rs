//! One list, as its caller packs it for a batch.

use std::{iter, mem};

use counterstore_core::{List, Meter, Op, Result};

use super::steps::{Packer, Part, has_heading};
use crate::errors::invalid;
use crate::script::Script;

/// Redis hangs up on an argument above 512 MiB, which would fail other callers too.
const MAX_LIST_MIB: usize = 500;

pub(crate) struct PackedList {
    /// Each part's kind, its length in 32 bits, and its bytes.
    bytes: Vec<u8>,
    /// If it is one charge that the script can make many times in one step: its nonce, which is
    /// its last part, and where that starts.
    repeatable: Option<(u64, u32)>,
    pub(super) script: Script,
    pub(crate) ops: u16,
    pub(crate) writes: bool,
}

impl PackedList {
    pub(crate) fn new(list: List<'_>, prefix: &str) -> Result<Self> {
        let mut packer = Packer {
            bytes: Vec::with_capacity(192 * (list.ops().len() + usize::from(list.id().is_some()))),
            prefix,
            last_part: 0,
        };
        let script = packer.list(list)?;
        if packer.bytes.len() > MAX_LIST_MIB << 20 {
            return Err(invalid(format!(
                "on Redis, one list can carry at most {MAX_LIST_MIB} MiB"
            )));
        }
        Ok(Self {
            repeatable: repeatable_nonce(list).map(|nonce| (nonce, packer.last_part as u32)),
            bytes: packer.bytes,
            script,
            ops: list.ops().len() as u16,
            writes: writes(list),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The list's memory, emptied for its reply. An allocator is slow to take back on one thread
    /// what it gave out on another.
    pub(super) fn take_buffer(&mut self) -> Vec<u8> {
        self.bytes.clear();
        mem::take(&mut self.bytes)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = (Part, &[u8])> {
        let mut rest = &self.bytes[..];
        iter::from_fn(move || {
            let (&[kind, ref length @ ..], after) = rest.split_first_chunk::<5>()?;
            let bytes;
            (bytes, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
            let kinds = [Part::Verbatim, Part::Terms, Part::Key, Part::NewKey];
            Some((kinds[usize::from(kind)], bytes))
        })
    }

    /// If both lists are one charge, the same but for its nonce, gives the nonce of `first`.
    pub(super) fn repeats(&self, first: &Self) -> Option<u64> {
        let ((_, end), (nonce, its_end)) = self.repeatable.zip(first.repeatable)?;
        (self.bytes[..end as usize] == first.bytes[..its_end as usize]).then_some(nonce)
    }
}

pub(super) fn writes(list: List<'_>) -> bool {
    let is_read = |op: &Op<'_>| matches!(op, Op::Get { .. } | Op::HashGet { .. });
    !list.is_dry_run() && !list.ops().iter().all(is_read)
}

/// Several charges are one of their summed cost, except where the meter keeps each one's nonce.
fn repeatable_nonce(list: List<'_>) -> Option<u64> {
    let [Op::Charge(charge)] = list.ops() else {
        return None;
    };
    let adds_up = !matches!(charge.meter, Meter::Lockout { .. } | Meter::InFlight { .. });
    (adds_up && !charge.force && !has_heading(list)).then_some(charge.nonce)
}
