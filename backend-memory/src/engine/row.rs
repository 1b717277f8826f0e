//! One record, in the 72 bytes that a table has for it.

use counterstore_core::UnixMillis;
use counterstore_core::bounds::NEVER;
use counterstore_core::charges::KeyPattern;
use counterstore_core::driver::{Body, Bytes, Head, meter_end};
use smallvec::SmallVec;

use super::fields::{Fields, allocated};
use super::key::Text;

const MINUTE_MS: i64 = 60_000;
const PACKED_BYTES: usize = 60;
const SPELLED_BYTES: usize = 32;

/// A record, expired or not.
pub(crate) enum Row {
    /// A meter that a charge created, with nothing outside the row but the pattern that it shares.
    /// So a charge reads one place in memory.
    Packed(Packed),
    /// Any other record.
    Spelled(Spelled),
}

const _: () = assert!(size_of::<Row>() <= 72);

/// Its deadline is the end that every meter's value holds.
pub(crate) struct Packed {
    pattern: KeyPattern,
    /// The value at the start, and the tag at the end.
    bytes: [u8; PACKED_BYTES],
    value_len: u8,
    tag_len: u8,
    /// See [`Row::keep_for`].
    kept_minutes: u16,
}

pub(crate) struct Spelled {
    /// The key, then the value unless this is a hash.
    bytes: SmallVec<[u8; SPELLED_BYTES]>,
    fields: Option<Box<Fields>>,
    deadline: UnixMillis,
    key_len: u16,
    kept_minutes: u16,
}

impl Packed {
    #[inline]
    fn tag(&self) -> &[u8] {
        &self.bytes[PACKED_BYTES - usize::from(self.tag_len)..]
    }
}

impl Row {
    pub(super) fn with_value(key: Text<'_>, value: &[u8], deadline: UnixMillis) -> Self {
        if let Text::Tagged(pattern, tag) = key
            && value.len() + tag.len() <= PACKED_BYTES
            && meter_end(value) == Some(deadline)
        {
            let mut bytes = [0; PACKED_BYTES];
            bytes[..value.len()].copy_from_slice(value);
            bytes[PACKED_BYTES - tag.len()..].copy_from_slice(tag);
            return Self::Packed(Packed {
                pattern: pattern.clone(),
                bytes,
                value_len: value.len() as u8,
                tag_len: tag.len() as u8,
                kept_minutes: 0,
            });
        }
        Self::spelled(key, value, None, deadline)
    }

    pub(super) fn with_fields(key: Text<'_>, fields: Fields, deadline: UnixMillis) -> Self {
        Self::spelled(key, &[], Some(fields.into()), deadline)
    }

    fn spelled(
        key: Text<'_>,
        value: &[u8],
        fields: Option<Box<Fields>>,
        deadline: UnixMillis,
    ) -> Self {
        let mut bytes = SmallVec::with_capacity(key.len() + value.len());
        key.pieces()
            .iter()
            .for_each(|piece| bytes.extend_from_slice(piece));
        let key_len = bytes.len() as u16;
        bytes.extend_from_slice(value);
        Self::Spelled(Spelled {
            bytes,
            fields,
            deadline,
            key_len,
            kept_minutes: 0,
        })
    }

    #[inline]
    pub(crate) fn key(&self) -> Text<'_> {
        match self {
            Self::Packed(row) => Text::Tagged(&row.pattern, row.tag()),
            Self::Spelled(row) => Text::Whole(&row.bytes[..row.key_len.into()]),
        }
    }

    #[inline(always)]
    pub(crate) fn has_key(&self, key: Text<'_>) -> bool {
        match (self, key) {
            (Self::Packed(row), Text::Tagged(pattern, tag)) => {
                row.tag() == tag && row.pattern == *pattern
            }
            (Self::Spelled(row), Text::Tagged(pattern, tag)) => {
                pattern.tag_in(&row.bytes[..row.key_len.into()]) == Some(tag)
            }
            (_, Text::Whole(_)) => self.key() == key,
        }
    }

    /// `None` for a hash.
    #[inline]
    pub(super) fn value(&self) -> Option<&[u8]> {
        match self {
            Self::Packed(row) => Some(&row.bytes[..row.value_len.into()]),
            Self::Spelled(row) => row
                .fields
                .is_none()
                .then(|| &row.bytes[row.key_len.into()..]),
        }
    }

    pub(super) fn fields(&self) -> Option<&Fields> {
        match self {
            Self::Packed(_) => None,
            Self::Spelled(row) => row.fields.as_deref(),
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> UnixMillis {
        match self {
            Self::Packed(row) => meter_end(&row.bytes).unwrap_or(NEVER),
            Self::Spelled(row) => row.deadline,
        }
    }

    pub(super) fn head(&self) -> Head {
        let body = match self.fields() {
            Some(fields) => Body::Hash { len: fields.len() },
            None => Body::Value(Bytes::from_slice(self.value().unwrap_or_default())),
        };
        let expires_at = Some(self.deadline()).filter(|&deadline| deadline != NEVER);
        Head { body, expires_at }
    }

    /// Whether [`overwrite`](Self::overwrite) can store this.
    #[inline]
    pub(super) fn has_room_for(&self, value: &[u8], deadline: UnixMillis) -> bool {
        self.value().is_some_and(|old| old.len() == value.len())
            && (matches!(self, Self::Spelled(_)) || meter_end(value) == Some(deadline))
    }

    #[inline]
    pub(super) fn overwrite(&mut self, value: &[u8], deadline: UnixMillis) {
        match self {
            Self::Packed(row) => row.bytes[..value.len()].copy_from_slice(value),
            Self::Spelled(row) => {
                row.bytes[row.key_len.into()..].copy_from_slice(value);
                row.deadline = deadline;
            }
        }
    }

    /// Gives a hash a new deadline, and lends out its fields.
    pub(super) fn edit_fields(&mut self, deadline: UnixMillis) -> Option<&mut Fields> {
        let Self::Spelled(row) = self else {
            return None;
        };
        row.deadline = deadline;
        row.fields.as_deref_mut()
    }

    /// Keeps the row's room for so long after its deadline. Its key is absent all the same.
    #[inline]
    pub(super) fn keep_for(&mut self, minutes: u16) {
        let (Self::Packed(Packed { kept_minutes, .. })
        | Self::Spelled(Spelled { kept_minutes, .. })) = self;
        *kept_minutes = minutes;
    }

    /// From when the row may be swept.
    #[inline]
    pub(super) fn due(&self) -> UnixMillis {
        let (Self::Packed(Packed { kept_minutes, .. })
        | Self::Spelled(Spelled { kept_minutes, .. })) = self;
        self.deadline() + i64::from(*kept_minutes) * MINUTE_MS
    }

    /// The bytes that it holds outside its table.
    pub(crate) fn on_heap(&self) -> u64 {
        match self {
            Self::Packed(_) => 0,
            Self::Spelled(Spelled { bytes, fields, .. }) => {
                let spilled = bytes.spilled().then(|| allocated(bytes.len()));
                spilled.unwrap_or(0) + fields.as_ref().map_or(0, |fields| fields.weight())
            }
        }
    }
}
