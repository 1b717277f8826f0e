//! Charges as the list that they stand for.

use std::mem;
use std::time::Duration;

use smallvec::SmallVec;

use super::Charges;
use crate::{Charge, List, Op, OperationId, Result};

/// It borrows nothing, so it can wait for a store while the caller's charges are gone.
pub(crate) struct Spelled {
    /// Each charge's key, then the id's.
    keys: String,
    /// Each charge, with the end of its key.
    charges: SmallVec<[(Charge<'static>, usize); 2]>,
    id_ttl: Option<Duration>,
    dry_run: bool,
}

impl Spelled {
    #[inline]
    pub(crate) fn new(charges: &Charges<'_>) -> Self {
        let id_key = charges.id.map_or("", |id| id.key);
        let mut spelled = Self {
            keys: String::with_capacity(64 * charges.charges.len() + id_key.len()),
            charges: SmallVec::new(),
            id_ttl: charges.id.map(|id| id.ttl),
            dry_run: charges.dry_run,
        };
        for each in charges.charges {
            each.pattern.spell(each.subject, &mut spelled.keys);
            spelled.charges.push((each.charge, spelled.keys.len()));
        }
        spelled.keys.push_str(id_key);
        spelled
    }

    #[inline]
    pub(crate) fn ops(&self) -> SmallVec<[Op<'_>; 2]> {
        let (mut ops, mut start) = (SmallVec::new(), 0);
        for &(charge, end) in &self.charges {
            let key = &self.keys[mem::replace(&mut start, end)..end];
            ops.push(Op::Charge(Charge { key, ..charge }));
        }
        ops
    }

    pub(crate) fn list<'a>(&'a self, ops: &'a [Op<'a>]) -> Result<List<'a>> {
        let mut list = List::new(ops)?;
        if let Some(ttl) = self.id_ttl {
            let key = &self.keys[self.charges.last().map_or(0, |last| last.1)..];
            list = list.with_id(OperationId { key, ttl })?;
        }
        Ok(if self.dry_run { list.dry_run() } else { list })
    }
}
