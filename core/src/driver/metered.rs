//! The operations on meters: each loads a value, asks `meter` what to do, and stores the answer.

use super::draft::{Draft, Slot};
use super::{Bytes, Fault, MeterWrite, Records};
use crate::meter::format::{Kind, header};
use crate::meter::{self, QuotaWrite};
use crate::{Charge, Charged, Grant, Granted, Refund, Refunded, Result};

impl<'a, R: Records> Draft<'a, '_, R> {
    pub(super) fn charge(&mut self, charge: &Charge<'a>) -> Result<Charged> {
        let slot = self.load(charge.key)?;
        let (charged, write) = meter::charge(charge, self.now, slot.value(Fault::NotThisMeter)?)
            .map_err(|fault| fault.at(charge.key))?;
        if let Some(write) = write {
            self.put_meter(&slot, &write);
        }
        Ok(charged)
    }

    pub(super) fn refund(&mut self, refund: &Refund<'a>) -> Result<Refunded> {
        let refunded = self.correct(refund)?;
        if let Some(id) = refund
            .frees
            .filter(|_| refund.actual == 0 && refunded != Refunded::Repeated)
        {
            self.forget(id, &refund.ticket)?;
        }
        Ok(refunded)
    }

    fn correct(&mut self, refund: &Refund<'a>) -> Result<Refunded> {
        let at_key = |fault: Fault| fault.at(refund.key);
        let slot = self.load(refund.key)?;
        let value = slot.value(Fault::NotThisMeter)?;
        let Some(open) = meter::open_ticket(refund, self.now, value).map_err(at_key)? else {
            return Ok(Refunded::Lapsed);
        };
        let marker = self.load(refund.marker)?;
        if marker.head.is_some() {
            return Ok(Refunded::Repeated);
        }
        if let Some(write) = open.settle().map_err(at_key)? {
            self.put_meter(&slot, &write);
            self.put_value(
                &marker,
                header(Kind::Marker)[..].into(),
                Some(open.lapses_at),
            );
        } else {
            // Its generation goes with it, so no marker is needed.
            self.replace(&slot, None);
        }
        Ok(Refunded::Applied)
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

    fn put_meter(&mut self, slot: &Slot<'a>, write: &MeterWrite) {
        self.put_value(
            slot,
            Bytes::from_slice(write.value()),
            Some(write.expires_at()),
        );
    }
}
