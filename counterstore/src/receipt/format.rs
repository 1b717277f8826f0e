//! Receipts as they are serialised. Version 2 is written, and version 1 is still read.

use std::sync::Arc;

use counterstore_core::Ticket;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::ledger::{Copied, Ledger};
use super::{Receipt, Shared};
use crate::calendar::Calendar;
use crate::entry::{End, Entry};
use crate::settings::MAX_METERS;
use crate::{Rate, Result, UnixMillis, invalid};

/// Formats that number their variants go by this order.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    V1(Vec<FirstEntry>),
    V2(Second),
}

#[derive(Serialize, Deserialize)]
struct Second {
    parts: usize,
    local: bool,
    entries: Vec<SecondEntry>,
}

#[derive(Serialize, Deserialize)]
struct SecondEntry {
    key: String,
    rate: Option<Rate>,
    calendar: Option<String>,
    #[serde(with = "TicketFormat")]
    ticket: Ticket,
    cost: u64,
    weighted: bool,
    id_key: Option<String>,
    part: usize,
    limit: usize,
    end: Option<End>,
    state: Copied,
}

#[derive(Serialize, Deserialize)]
struct FirstEntry {
    key: String,
    meter: FirstMeter,
    #[serde(with = "TicketFormat")]
    ticket: Ticket,
    cost: u64,
    weighted: bool,
    id_key: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FirstMeter {
    Calendar {
        limit: u64,
        start: UnixMillis,
        end: UnixMillis,
    },
    FirstHit {
        limit: u64,
        period_ms: u64,
    },
    Sliding {
        limit: u64,
        period_ms: u64,
    },
    Gcra {
        amount: u64,
        period_ms: u64,
        burst: u64,
    },
    Quota,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Ticket")]
struct TicketFormat {
    generation: u64,
    anchor: UnixMillis,
    serial: u64,
}

impl Serialize for Receipt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries = self.entries().map(|(index, entry)| {
            Ok(SecondEntry {
                key: entry.key.clone(),
                rate: entry.rate,
                calendar: entry
                    .calendar
                    .as_ref()
                    .map(Calendar::identity)
                    .transpose()?,
                ticket: entry.ticket,
                cost: entry.cost,
                weighted: entry.weighted,
                id_key: entry.id_key.clone().filter(|_| self.kept.is_none()),
                part: entry.part,
                limit: entry.limit,
                end: entry.end,
                state: self.shared.ledger.lock().copy(index),
            })
        });
        let entries = entries.collect::<Result<_>>();
        let second = Second {
            parts: self.shared.parts,
            local: self.shared.local,
            entries: entries.map_err(|error| ser::Error::custom(error.message()))?,
        };
        Format::V2(second).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Receipt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let second = match Format::deserialize(deserializer)? {
            Format::V1(entries) => upgrade(entries),
            Format::V2(second) => Ok(second),
        };
        second
            .and_then(read)
            .map_err(|error| de::Error::custom(error.message()))
    }
}

fn read(
    Second {
        parts,
        local,
        entries,
    }: Second,
) -> Result<Receipt> {
    if !(1..=MAX_METERS).contains(&entries.len()) || entries.iter().any(|entry| entry.part >= parts)
    {
        return Err(invalid(format!(
            "a receipt has from 1 to {MAX_METERS} entries, each for one of its parts"
        )));
    }
    let ledger = Ledger::of_a_copy(entries.iter().map(|entry| entry.state)).into();
    let entries = entries.into_iter().map(|entry| {
        Ok(Entry {
            key: entry.key,
            rate: entry.rate,
            calendar: entry
                .calendar
                .as_deref()
                .map(Calendar::with_identity)
                .transpose()?,
            ticket: entry.ticket,
            cost: entry.cost,
            weighted: entry.weighted,
            id_key: entry.id_key,
            part: entry.part,
            limit: entry.limit,
            end: entry.end,
        })
    });
    let entries = entries.collect::<Result<_>>()?;
    let shared = Arc::new(Shared {
        entries,
        parts,
        local,
        origin: None,
        ledger,
    });
    Ok(Receipt { shared, kept: None })
}

/// Version 1 does not say which calls were joined, so all its entries count as one part.
fn upgrade(entries: Vec<FirstEntry>) -> Result<Second> {
    let entries = entries.into_iter().enumerate().map(|(limit, entry)| {
        Ok(SecondEntry {
            key: entry.key,
            rate: entry.meter.rate()?,
            calendar: None,
            ticket: entry.ticket,
            cost: entry.cost,
            weighted: entry.weighted,
            id_key: entry.id_key,
            part: 0,
            limit,
            end: None,
            state: Copied::Open,
        })
    });
    let entries = entries.collect::<Result<_>>()?;
    Ok(Second {
        parts: 1,
        local: false,
        entries,
    })
}

impl FirstMeter {
    /// A rate that refunds as this meter does. Until its ticket lapses, which ends such a receipt,
    /// a calendar window is no different from a first-hit one.
    fn rate(&self) -> Result<Option<Rate>> {
        let text = match *self {
            Self::Calendar { limit, start, end } => {
                format!("{limit}/{}ms", end.saturating_sub(start))
            }
            Self::FirstHit { limit, period_ms } => format!("{limit}/{period_ms}ms"),
            Self::Sliding { limit, period_ms } => format!("{limit}/{period_ms}ms sliding"),
            Self::Gcra {
                amount,
                period_ms,
                burst,
            } => format!("{amount}/{period_ms}ms burst {burst}"),
            Self::Quota => return Ok(None),
        };
        text.parse().map(Some)
    }
}
