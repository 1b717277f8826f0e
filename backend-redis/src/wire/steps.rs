//! Operations as the steps that `lua/lists.lua` runs.
//!
//! A step is an operation, or the heading of a list that has several, an id or a dry run. It has a
//! key, one argument of its own, and *terms*: its code in `operations` and six more arguments,
//! which many steps of a batch are likely to share.

use counterstore_core::bounds::NEVER;
use counterstore_core::driver::{ttl_millis, unsupported};
use counterstore_core::{
    Expiry, Grant, List, MarkerLife, Meter, Op, Refund, Result, UnixMillis, Value,
};

use super::item::Item::{self, Flag, Hash, Number, Text};
use super::item::{FALSE, STR8, count, text, write_short};
use crate::script::Script;

/// The number of items in a step's terms.
pub(super) const TERMS: usize = 7;

/// The first bytes of an id's record.
const ID_HEADER: [u8; 2] = [0xFC, 0x15];

const HEADING: i64 = 0;
const WINDOW: i64 = 13;

const NONE: Item<'_> = Flag(false);

/// What a piece of a list is. Only the batch knows the positions that stand for terms and keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Verbatim,
    Terms,
    /// With the store's prefix.
    Key,
    /// A key that is expected to be absent.
    NewKey,
}

pub(super) fn has_heading(list: List<'_>) -> bool {
    list.ops().len() > 1 || list.id().is_some() || list.is_dry_run()
}

fn ending(expiry: Expiry) -> Item<'static> {
    Number(match expiry {
        Expiry::After(ttl) => ttl_millis(ttl),
        Expiry::Never => 0,
        Expiry::At(instant) => -1 - instant,
    })
}

/// The code of a charge on `meter`, and its settings. Here and below, `None` means that no script
/// knows it.
fn meter(meter: Meter, quota_end: UnixMillis) -> Option<(i64, [Item<'static>; 4])> {
    let (code, settings) = match meter {
        Meter::Calendar { limit, start, end } => {
            (WINDOW, [limit, end.abs_diff(start), end.cast_unsigned(), 0])
        }
        Meter::FirstHit { limit, period_ms } => (WINDOW, [limit, period_ms, 0, 0]),
        Meter::Sliding { limit, period_ms } => (14, [limit, period_ms, 0, 0]),
        Meter::Gcra {
            amount,
            period_ms,
            burst,
        } => (15, [burst, period_ms, amount, 0]),
        Meter::Quota => (16, [quota_end.cast_unsigned(), 0, 0, 0]),
        Meter::Rolling { limit, period_ms } => (17, [limit, period_ms, 0, 0]),
        Meter::Lockout {
            limit,
            period_ms,
            lock_ms,
            max_lock_ms,
        } => (18, [limit, period_ms, lock_ms, max_lock_ms]),
        Meter::InFlight { limit, lease_ms } => (19, [limit, lease_ms, 0, 0]),
        _ => return None,
    };
    Some((code, settings.map(count)))
}

fn script_for(code: i64) -> Script {
    match code {
        ..10 => Script::Plain,
        WINDOW => Script::Windows,
        _ => Script::Meters,
    }
}

pub(super) struct Packer<'a> {
    pub(super) bytes: Vec<u8>,
    pub(super) prefix: &'a str,
    pub(super) last_part: usize,
}

/// The methods for lists and operations give the least script that can run them.
impl Packer<'_> {
    pub(super) fn list(&mut self, list: List<'_>) -> Result<Script> {
        if has_heading(list) {
            let ttl = list.id().map_or(0, |id| ttl_millis(id.ttl));
            let size = Number(list.ops().len() as i64);
            self.terms(HEADING, [size, Flag(list.is_dry_run()), Number(ttl)]);
            self.key(Part::NewKey, list.id().map(|id| id.key));
            let mut stamp = [0; 18];
            self.own(list.id().map_or(NONE, |_| {
                stamp[..2].copy_from_slice(&ID_HEADER);
                stamp[2..].copy_from_slice(&list.fingerprint());
                Text(&stamp)
            }));
        }
        let mut script = None;
        for op in list.ops() {
            let needed = self.op(op).ok_or_else(|| unsupported(op))?;
            script = Some(needed.and(script.unwrap_or(needed)));
        }
        Ok(script.unwrap_or(Script::Everything))
    }

    fn op(&mut self, op: &Op<'_>) -> Option<Script> {
        let (script, own) = match *op {
            Op::Incr { by, expiry, .. } => (self.terms(1, [ending(expiry)]), Number(by)),
            Op::SetNx { value, expiry, .. } => (self.terms(2, [ending(expiry)]), Text(value)),
            Op::Decrement { by, .. } => (self.terms(3, []), count(by)),
            Op::HashIncr {
                field, by, expiry, ..
            } => (self.terms(4, [text(field), ending(expiry)]), Number(by)),
            Op::HashPut {
                field,
                value,
                expiry,
                ..
            } => (self.terms(5, [text(field), ending(expiry)]), Text(value)),
            Op::HashGet { field, .. } => (self.terms(6, []), text(field)),
            Op::Get { .. } => (self.terms(7, []), NONE),
            Op::Delete { .. } => (self.terms(8, []), NONE),
            Op::Restore {
                record, overwrite, ..
            } => {
                let (value, size) = match &record.value {
                    Value::Bytes(value) => (Text(value), NONE),
                    Value::Hash(fields) => (Hash(fields), Number(fields.len() as i64)),
                };
                let deadline = record.expires_at.map_or(NONE, Number);
                (self.terms(9, [Flag(overwrite), deadline, size]), value)
            }
            Op::Refund(ref refund) => return self.refund(refund),
            Op::Grant { step, .. } => self.grant(step)?,
            Op::Renew {
                ticket, lease_ms, ..
            } => {
                let terms = [ticket.generation, lease_ms].map(count);
                (self.terms(12, terms), count(ticket.serial))
            }
            Op::Charge(ref charge) => {
                let (code, [a, b, c, d]) = meter(charge.meter, 0)?;
                // How many times it is made, which a batch may raise, or 0 to force it.
                let times = Number(i64::from(!charge.force));
                let terms = [times, count(charge.cost), a, b, c, d];
                (self.terms(code, terms), count(charge.nonce))
            }
            _ => return None,
        };
        let kind = match op {
            Op::SetNx { .. } => Part::NewKey,
            _ => Part::Key,
        };
        self.key(kind, Some(op.key()));
        self.own(own);
        Some(script)
    }

    /// Its own argument is a string of doubles and keys.
    fn refund(&mut self, refund: &Refund<'_>) -> Option<Script> {
        let (ticket, marker) = (refund.ticket, refund.marker);
        let not_after = marker.and_then(|marker| marker.not_after).unwrap_or(NEVER);
        let (life, expires_at) = match marker.map(|marker| marker.life) {
            Some(MarkerLife::For(ttl)) => (ttl_millis(ttl), not_after),
            Some(MarkerLife::Until(end)) => (-1 - end, not_after.min(end)),
            Some(MarkerLife::WithTicket) => (0, not_after),
            None => (-1, NEVER),
        };
        let (code, [a, b, c, d]) = meter(refund.meter, refund.quota_end)?;
        self.terms(10, [Number(code), Number(life), a, b, c, d]);
        self.key(Part::Key, Some(refund.key));
        let numbers = [
            ticket.generation as f64,
            ticket.anchor as f64,
            ticket.serial as f64,
            refund.cost as f64,
            refund.actual as f64,
            refund.nonce as f64,
            expires_at as f64,
        ];
        self.part(Part::Verbatim, |bytes| {
            bytes.extend([STR8, size_of_val(&numbers) as u8 + 6]);
            bytes.extend_from_slice(numbers.map(f64::to_be_bytes).as_flattened());
        });
        self.key(Part::NewKey, marker.map(|marker| marker.key));
        self.key(Part::Key, refund.frees);
        Some(script_for(code))
    }

    fn grant(&mut self, step: Grant) -> Option<(Script, Item<'static>)> {
        Some(match step {
            Grant::Lease { nonce } => (self.terms(11, [Number(1)]), count(nonce)),
            Grant::Load {
                lease,
                granted,
                used,
                until,
                not_before,
            } => {
                let (granted, used) = (count(granted), count(used));
                let terms = [Number(2), granted, used, Number(until), Number(not_before)];
                (self.terms(11, terms), count(lease))
            }
            Grant::Release { lease } => (self.terms(11, [Number(3)]), count(lease)),
            Grant::Invalidate => (self.terms(11, [Number(4)]), Number(0)),
            _ => return None,
        })
    }

    fn terms<const N: usize>(&mut self, code: i64, items: [Item<'_>; N]) -> Script {
        self.part(Part::Terms, |bytes| {
            Number(code).write(bytes);
            items.into_iter().for_each(|item| item.write(bytes));
            bytes.extend_from_slice(&[FALSE; TERMS][1 + N..]);
        });
        script_for(code)
    }

    /// No key is position 0.
    fn key(&mut self, kind: Part, key: Option<&str>) {
        let prefix = self.prefix;
        match key {
            Some(key) => self.part(kind, |bytes| {
                bytes.extend_from_slice(prefix.as_bytes());
                bytes.extend_from_slice(key.as_bytes());
            }),
            None => self.part(Part::Verbatim, |bytes| write_short(bytes, 0)),
        }
    }

    fn own(&mut self, item: Item<'_>) {
        self.part(Part::Verbatim, |bytes| item.write(bytes));
    }

    fn part(&mut self, kind: Part, fill: impl FnOnce(&mut Vec<u8>)) {
        self.last_part = self.bytes.len();
        self.bytes.extend_from_slice(&[kind as u8, 0, 0, 0, 0]);
        let start = self.bytes.len();
        fill(&mut self.bytes);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
}
