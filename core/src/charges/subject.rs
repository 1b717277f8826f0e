//! Users' text, made safe to stand between the braces of a key.

use std::borrow::Cow;

/// A longer tag is replaced by its hash. With a name, two such texts still fit the longest key.
pub(super) const MAX_TAG_BYTES: usize = 256;

/// Who or what is counted: any text, with the form that it takes in a key.
///
/// No two texts have the same tag, and no tag is empty or holds a brace. So a subject can neither
/// close a key's `{tag}` nor pose as another.
///
/// ```
/// use counterstore_core::charges::Subject;
///
/// assert_eq!(Subject::new("alice").tag(), "alice");
/// assert_eq!(Subject::new("/a/{id}").tag(), "/a/%7Bid%7D");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject<'a> {
    tag: Cow<'a, str>,
    /// `None` if it is its own tag.
    text: Option<Cow<'a, str>>,
}

impl<'a> Subject<'a> {
    /// Escapes `text`, if it needs that.
    #[inline(always)]
    pub fn new(text: impl Into<Cow<'a, str>>) -> Self {
        let text = text.into();
        let is_plain = (1..=MAX_TAG_BYTES).contains(&text.len()) && !has_special(text.as_bytes());
        let (tag, text) = match is_plain {
            true => (text, None),
            false => (escape(&text).into(), Some(text)),
        };
        Self { tag, text }
    }

    /// The subject that has this [`tag`](Self::tag), if any could. The text of one that
    /// [is hashed](Self::is_hashed) is lost, and its tag stands in for it.
    pub fn from_tag(tag: &str) -> Option<Subject<'static>> {
        let subject = match tag.strip_prefix("%#") {
            Some(hash) => Subject {
                tag: format!("%#{}", blake3::Hash::from_hex(hash).ok()?).into(),
                text: None,
            },
            None if tag == "%" => Subject::new(""),
            None => Subject::new(
                tag.replace("%7B", "{")
                    .replace("%7D", "}")
                    .replace("%25", "%"),
            ),
        };
        (subject.tag == tag).then_some(subject)
    }

    /// Whether its text was too long for a key.
    pub fn is_hashed(&self) -> bool {
        self.tag.starts_with("%#")
    }

    /// The text as it was given.
    #[inline]
    pub fn text(&self) -> &str {
        self.text.as_ref().unwrap_or(&self.tag)
    }

    /// The text as a key holds it: `%`, `{` and `}` are escaped as in a URL, the empty text is
    /// `%`, and what would be over 256 bytes long is `%#` and its BLAKE3 hash.
    #[inline]
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// The same subject, borrowing nothing.
    pub fn into_owned(self) -> Subject<'static> {
        Subject {
            tag: self.tag.into_owned().into(),
            text: self.text.map(|text| text.into_owned().into()),
        }
    }
}

/// `memchr` takes under 16 bytes one by one, which would be a tenth of a call in memory.
#[inline(always)]
fn has_special(bytes: &[u8]) -> bool {
    let in_block = |block: &[u8; 8]| {
        let has = |special| {
            block
                .iter()
                .fold(false, |any, byte| any | (byte == special))
        };
        has(&b'%') | has(&b'{') | has(&b'}')
    };
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) if bytes.len() <= 16 => in_block(first) | in_block(last),
        _ => search_for_special(bytes),
    }
}

fn search_for_special(bytes: &[u8]) -> bool {
    memchr::memchr3(b'%', b'{', b'}', bytes).is_some()
}

fn escape(text: &str) -> String {
    if text.is_empty() {
        return "%".into();
    }
    if text.len() <= MAX_TAG_BYTES {
        let mut escaped = String::with_capacity(text.len() + 16);
        for letter in text.chars() {
            match letter {
                '%' => escaped.push_str("%25"),
                '{' => escaped.push_str("%7B"),
                '}' => escaped.push_str("%7D"),
                _ => escaped.push(letter),
            }
        }
        if escaped.len() <= MAX_TAG_BYTES {
            return escaped;
        }
    }
    format!("%#{}", blake3::hash(text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_special_byte_is_escaped_at_every_place() {
        for length in 0..20 {
            for place in 0..=length {
                for letter in '\0'..='\u{17F}' {
                    let mut text = "a".repeat(length);
                    text.insert(place, letter);
                    let expected = text.replace('%', "%25").replace('{', "%7B");
                    assert_eq!(Subject::new(&text).tag(), expected.replace('}', "%7D"));
                }
            }
        }
    }

    #[test]
    fn only_a_subjects_tag_is_read_back() {
        for text in ["", "alice", "%7B{}%", "%#"] {
            let subject = Subject::new(text);
            assert_eq!(Subject::from_tag(subject.tag()), Some(subject));
        }
        let long = Subject::new("a".repeat(300));
        assert_eq!(Subject::from_tag(long.tag()).unwrap().tag(), long.tag());
        for tag in ["", "a}:id:b", "%7b", "100%", "%#abc", &"a".repeat(300)] {
            assert_eq!(Subject::from_tag(tag), None, "{tag}");
        }
    }

    #[test]
    fn text_is_hashed_once_its_tag_would_be_too_long() {
        let is_hashed = |text: String| Subject::new(text).is_hashed();
        assert!(!is_hashed("a".repeat(256)));
        assert!(is_hashed("a".repeat(257)));
        assert!(!is_hashed("a".repeat(253) + "{"));
        assert!(is_hashed("a".repeat(254) + "{"));
    }
}
