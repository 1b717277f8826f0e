//! Keys and their hashes.
//!
//! A key `BEFORE{TAG}AFTER` is hashed in two steps: first the text around its tag, and then the tag.
//! A limiter's pattern has taken the first step once, so a charge finds its meter without ever
//! joining the pieces.

use std::hash::Hasher as _;

use counterstore_core::charges::KeyPattern;
use counterstore_core::driver::KeyHasher;

/// How many locks a store has. A set of shards is one `u64`.
pub(crate) const SHARDS: usize = u64::BITS as usize;

/// A key, hashed once for both its shard and its place in the shard's table.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub(crate) hash: u64,
    pub(crate) text: Text<'a>,
}

impl PartialEq for Key<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.text == other.text
    }
}

/// The shard of the key with this hash.
///
/// The first shard gets half as many keys as the last, and the others lie in between. So their
/// tables double at different moments, and the store's memory grows evenly with its keys.
#[inline]
pub(crate) fn shard_of(hash: u64) -> usize {
    const ONE: u64 = 1 << 16;
    // From the middle of the hash, since hashbrown uses both ends.
    let even = (hash >> 40) % ONE;
    // The curve x (4 - x) / 3 in fixed point, with 48 bits after the point, of which six are kept.
    ((even * (4 * ONE - even) * (ONE / 3)) >> 42) as usize % SHARDS
}

/// The text of a key.
#[derive(Clone, Copy)]
pub(crate) enum Text<'a> {
    Whole(&'a [u8]),
    Tagged(&'a KeyPattern, &'a [u8]),
}

impl<'a> Text<'a> {
    pub(crate) fn pieces(self) -> [&'a [u8]; 3] {
        match self {
            Self::Whole(key) => [key, &[], &[]],
            Self::Tagged(pattern, tag) => {
                let (head, tail) = pattern.ends();
                [head.as_bytes(), tag, tail.as_bytes()]
            }
        }
    }

    pub(crate) fn len(self) -> usize {
        self.pieces().iter().map(|piece| piece.len()).sum()
    }

    pub(crate) fn starts_with(self, mut prefix: &[u8]) -> bool {
        let agrees = |piece: &[u8]| {
            let shared = piece.len().min(prefix.len());
            prefix.split_off(..shared) == Some(&piece[..shared])
        };
        self.pieces().into_iter().all(agrees) && prefix.is_empty()
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Tagged(one, tag), Self::Tagged(other, its_tag)) => {
                tag == its_tag && one == other
            }
            (Self::Whole(one), Self::Whole(other)) => one == other,
            (Self::Whole(key), Self::Tagged(pattern, tag))
            | (Self::Tagged(pattern, tag), Self::Whole(key)) => pattern.tag_in(key) == Some(tag),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Hasher(KeyHasher);

impl Hasher {
    #[inline]
    pub(crate) fn key<'a>(&self, text: Text<'a>) -> Key<'a> {
        let (digest, tag) = match text {
            Text::Tagged(pattern, tag) => (pattern.digest(), tag),
            Text::Whole(key) => KeyPattern::split(key).unwrap_or((0, key)),
        };
        let mut hasher = self.0.after(digest);
        hasher.write(tag);
        let hash = hasher.finish();
        Key { hash, text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_pieces_equals_only_its_own_spelling() {
        let pattern = KeyPattern::new("ab", "c}{d").unwrap();
        let (tagged, whole) = (Text::Tagged(&pattern, b"tag"), b"ab{tag}c}{d");
        let hasher = Hasher::default();
        assert!(hasher.key(tagged) == hasher.key(Text::Whole(whole)));
        for place in 0..whole.len() {
            let mut other = *whole;
            other[place] = b'+';
            assert!(tagged != Text::Whole(&other) && tagged != Text::Whole(&whole[..place]));
            assert!(tagged.starts_with(&whole[..place]) && !tagged.starts_with(&other[..=place]));
        }
        assert!(tagged != Text::Tagged(&pattern, b"tab"));
        assert!(tagged != Text::Tagged(&KeyPattern::new("ab", "c").unwrap(), b"tag"));
    }

    #[test]
    fn the_last_shard_gets_twice_the_keys_of_the_first() {
        let mut keys = [0; SHARDS];
        (0..1 << 16).for_each(|bits| keys[shard_of(bits << 40)] += 1);
        assert!(
            (190..=200).contains(&(100 * keys[SHARDS - 1] / keys[0])),
            "{keys:?}"
        );
    }
}
