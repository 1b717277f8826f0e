//! The operations on meters: each loads a value, asks `meter` what to do, and stores the answer.

use super::draft::{Draft, Slot};
use super::{Bytes, Fault, MeterWrite, Records};
use crate::meter::format::deadline;
use crate::meter::{self, QuotaWrite};
use crate::{Charge, Charged, Grant, Granted, Renewed, Result, Ticket};

impl<'a, R: Records> Draft<'a, '_, R> {
    pub(super) fn charge(&mut self, charge: &Charge<'a>) -> Result<Charged> {
        let slot = self.load(charge.key)?;
        let (charged, write) = meter::charged(charge, self.now, slot.value(Fault::NotThisMeter)?)
            .map_err(|fault| fault.at(charge.key))?;
        if let Some(write) = write {
            self.put_meter(&slot, &write);
        }
        Ok(charged)
    }

    pub(super) fn renew(
        &mut self,
        key: &'a str,
        ticket: &Ticket,
        lease_ms: u64,
    ) -> Result<Renewed> {
        let slot = self.load(key)?;
        let (renewed, write) =
            meter::renew(ticket, lease_ms, self.now, slot.value(Fault::NotThisMeter)?)
                .map_err(|fault| fault.at(key))?;
        if let Some(write) = write {
            self.put_meter(&slot, &write);
        }
        Ok(renewed)
    }

    pub(super) fn grant(&mut self, key: &'a str, step: Grant) -> Result<Granted> {
        let slot = self.load(key)?;
        let (granted, write) = meter::grant(step, self.now, slot.value(Fault::NotThisMeter)?)
            .map_err(|fault| fault.at(key))?;
        match write {
            QuotaWrite::Nothing => {}
            QuotaWrite::Store(write) => self.put_meter(&slot, &write),
            QuotaWrite::Remove => {
                self.replace(&slot, None);
            }
        }
        Ok(granted)
    }

    pub(super) fn put_meter(&mut self, slot: &Slot<'a>, write: &MeterWrite) {
        self.put_value(
            slot,
            Bytes::from_slice(write.value()),
            deadline(write.end()),
        );
    }
}
