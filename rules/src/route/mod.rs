//! Routes as rules name them: `POST /cards/{id}`, `/health` or `/api/{*rest}`.

mod index;

use std::fmt;

use http::Method;
use percent_encoding::percent_decode_str;

pub(crate) use index::RouteIndex;

const MAX_ROUTE_BYTES: usize = 512;

const METHODS: [&str; 10] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "CONNECT", "TRACE",
];

/// Segments of OData's paths, which only look like parameters.
const ODATA: [&str; 5] = ["$batch", "$count", "$metadata", "$ref", "$value"];

/// The one route of all the requests that have no template.
pub(crate) const UNMATCHED: &str = "(unmatched)";

/// A client can invent methods without end, so those that we do not know share a name.
pub(crate) fn method_name(method: &Method) -> &'static str {
    known_method(method.as_str()).unwrap_or("OTHER")
}

fn known_method(name: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|known| *known == name)
}

/// What is before and after the first `sign`, which is ASCII. On texts as short as a path's, this is
/// quicker than `split_once`, which sets up a search first.
#[inline]
pub(crate) fn split_at(text: &str, sign: u8) -> Option<(&str, &str)> {
    let position = text.bytes().position(|byte| byte == sign)?;
    Some((&text[..position], &text[position + 1..]))
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    /// `None` stands for any.
    pub(crate) method: Option<&'static str>,
    pub(crate) template: String,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    /// With its %-escapes decoded.
    Literal(Vec<u8>),
    /// `{name}`, after a prefix that is usually empty, and decoded too.
    Parameter { prefix: Vec<u8> },
    /// `{*name}`.
    Rest,
}

impl Route {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_ROUTE_BYTES {
            return Err(format!("a route is at most {MAX_ROUTE_BYTES} bytes long"));
        }
        Self::read(text).map_err(|problem| format!("the route {text:?} {problem}"))
    }

    /// As [`parse`](Self::parse), but for what is far more likely another router's pattern than a
    /// path. Such a rule would match nothing.
    pub(crate) fn parse_in_rule(text: &str) -> Result<Self, String> {
        let route = Self::parse(text)?;
        let is_pattern = |segment: &&str| {
            (segment.contains(['$', '^', '|', '[', ']']) && !ODATA.contains(segment))
                || segment.contains(".+")
                || *segment == "+"
        };
        if let Some(segment) = route.template.split('/').find(is_pattern) {
            return Err(format!(
                "the route {text:?} {}; if the path really has such a sign, %-escape it, as in \
                 `%24` for `$`",
                foreign(segment)
            ));
        }
        Ok(route)
    }

    fn read(text: &str) -> Result<Self, String> {
        let (method, template) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [template] if template.starts_with('/') => (None, template),
            [method, template] if template.starts_with('/') => {
                let unknown = || format!("has an unknown method; use {}", METHODS.join(", "));
                let method = known_method(&method.to_ascii_uppercase()).ok_or_else(unknown)?;
                (Some(method), template)
            }
            _ => {
                return Err(
                    "must look like \"POST /cards/{id}\", or \"/cards\" for any method".into(),
                );
            }
        };
        let segments = template.split('/').map(Segment::parse);
        let segments = segments.collect::<Result<Vec<_>, _>>()?;
        if template.contains(['?', '#']) {
            return Err(
                "has a query or a fragment, which no route has; end it with the path".into(),
            );
        }
        if segments
            .iter()
            .rev()
            .skip(1)
            .any(|segment| *segment == Segment::Rest)
        {
            return Err(
                "goes on after `{*...}`, which takes the rest of the path; end it there".into(),
            );
        }
        Ok(Self {
            method,
            template: template.into(),
            segments,
        })
    }

    /// Whether every request is on it.
    pub(crate) fn covers_everything(&self) -> bool {
        self.method.is_none() && matches!(self.segments[..], [_, Segment::Rest])
    }

    /// Whether every request on `other` is on this route too.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let paths = match self.segments.split_last() {
            Some((Segment::Rest, start)) => {
                other.segments.len() > start.len() && other.segments.starts_with(start)
            }
            _ => self.segments == other.segments,
        };
        paths
            && other
                .method
                .map_or(self.method.is_none(), |method| self.takes_method(method))
    }

    /// Whether some request might be on both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let methods = (self.method.zip(other.method))
            .is_none_or(|(own, theirs)| self.takes_method(theirs) || other.takes_method(own));
        for pair in self.segments.iter().zip(&other.segments) {
            match pair {
                (Segment::Rest, _) | (_, Segment::Rest) => return methods,
                (Segment::Literal(own), Segment::Literal(theirs)) if own != theirs => return false,
                _ => {}
            }
        }
        methods && self.segments.len() == other.segments.len()
    }

    /// Routers answer HEAD with the handler for GET.
    pub(crate) fn takes_method(&self, method: &str) -> bool {
        self.method
            .is_none_or(|own| own == method || (own, method) == ("GET", "HEAD"))
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, String> {
        let is_literal = |text: &str| {
            !text.starts_with([':', '<', '[', '(']) && !text.contains(['{', '}', '*', '\\'])
        };
        let is_name = |name: &str| {
            !name.ends_with("...")
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        if is_literal(text) {
            return Ok(Self::Literal(percent_decode_str(text).collect()));
        }
        match text.strip_suffix('}').and_then(|text| text.split_once('{')) {
            Some(("", name)) if name.strip_prefix('*').is_some_and(is_name) => Ok(Self::Rest),
            Some((prefix, name)) if is_literal(prefix) && is_name(name) => Ok(Self::Parameter {
                prefix: percent_decode_str(prefix).collect(),
            }),
            _ => Err(foreign(text)),
        }
    }
}

/// Other routers' patterns would be taken for literal text or for a name, and miss.
fn foreign(segment: &str) -> String {
    format!(
        "has `{segment}`; write a parameter as `{{id}}`, at the end of its segment and with no \
         pattern, and the rest of a path as `{{*rest}}`"
    )
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Some(method) => write!(f, "{method} {}", self.template),
            None => f.write_str(&self.template),
        }
    }
}
