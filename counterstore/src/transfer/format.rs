//! The lines of an export: a [`Header`], an [`Entry`] for each record, and a [`Footer`].

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use counterstore_core::{List, Op};
use serde::{Deserialize, Serialize};

use crate::{Record, Result, UnixMillis, Value, invalid};

const NAME: &str = "counterstore-export";
const VERSION: u64 = 1;

/// Unknown fields pass, so that a later version's header still tells its version.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    format: String,
    version: u64,
}

impl Header {
    pub(super) fn current() -> Self {
        Self {
            format: NAME.into(),
            version: VERSION,
        }
    }

    /// `None` if the line is no header, and an error if it is that of another version.
    pub(super) fn parse(line: &str) -> Option<Result<Self>> {
        let header: Self = serde_json::from_str(line).ok()?;
        (header.format == NAME).then(|| match header.version {
            VERSION => Ok(header),
            other => Err(invalid(format!(
                "the export is in format {other}, and this release reads format {VERSION}; \
                 import it with the release that wrote it"
            ))),
        })
    }
}

/// Proves that the export is whole.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Footer {
    pub(super) records: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a record")]
pub(super) struct Entry {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<BTreeMap<String, Bytes>>,
    /// Required even when null: a line that lost it must not make a key last for ever.
    #[serde(deserialize_with = "Option::deserialize")]
    expires_at_ms: Option<UnixMillis>,
}

impl Entry {
    pub(super) fn new(key: &str, record: Record) -> Result<Self> {
        check_bounds(key, &record)?;
        let (value, fields) = match record.value {
            Value::Bytes(bytes) => (Some(Bytes::encode(bytes)), None),
            Value::Hash(fields) => {
                let encode = |(name, bytes)| (name, Bytes::encode(bytes));
                (None, Some(fields.into_iter().map(encode).collect()))
            }
        };
        Ok(Self {
            key: key.into(),
            value,
            fields,
            expires_at_ms: record.expires_at,
        })
    }

    pub(super) fn into_record(self) -> Result<(String, Record)> {
        let value = match (self.value, self.fields) {
            (Some(bytes), None) => Value::Bytes(bytes.decode()?),
            (None, Some(fields)) => {
                let decode = |(name, bytes): (String, Bytes)| Ok((name, bytes.decode()?));
                Value::Hash(fields.into_iter().map(decode).collect::<Result<_>>()?)
            }
            _ => return Err(invalid("a record needs either `value` or `fields`")),
        };
        let record = Record {
            value,
            expires_at: self.expires_at_ms,
        };
        check_bounds(&self.key, &record)?;
        Ok((self.key, record))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a value must be a string, or an object with the one field `base64`"
)]
enum Bytes {
    Text(String),
    Binary { base64: String },
}

impl Bytes {
    fn encode(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self::Text(text),
            Err(binary) => Self::Binary {
                base64: STANDARD.encode(binary.as_bytes()),
            },
        }
    }

    fn decode(self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Binary { base64 } => STANDARD
                .decode(base64)
                .map_err(|error| invalid(format!("a value is not base64: {error}"))),
        }
    }
}

fn check_bounds(key: &str, record: &Record) -> Result<()> {
    let restore = Op::Restore {
        key,
        record,
        overwrite: false,
    };
    List::new(&[restore]).map(drop)
}
