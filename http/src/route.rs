//! Routes as rules name them: `POST /cards/{id}`, `/health` or `/api/{*rest}`.

use std::fmt;

use http::Method;
use percent_encoding::percent_decode_str;

const MAX_ROUTE_BYTES: usize = 512;

const METHODS: [&str; 10] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "CONNECT", "TRACE",
];

/// The one route of all the requests that have no template.
pub(crate) const UNMATCHED: &str = "(unmatched)";

/// A client can invent methods without end, so those that we do not know share a name.
pub(crate) fn method_name(method: &Method) -> &'static str {
    known_method(method.as_str()).unwrap_or("OTHER")
}

fn known_method(name: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|known| *known == name)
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
        if template.contains(['?', '#']) {
            return Err(
                "has a query or a fragment, which no route has; end it with the path".into(),
            );
        }
        let segments = template.split('/').map(Segment::parse);
        let segments = segments.collect::<Result<Vec<_>, _>>()?;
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

    /// `template` is the one that the router chose for the path, if that is known.
    pub(crate) fn takes_path(&self, path: &str, template: Option<&str>) -> bool {
        if template == Some(&self.template) {
            return true;
        }
        let mut routed = template
            .into_iter()
            .flat_map(|template| template.split('/'));
        let mut path = path.split('/');
        for segment in &self.segments {
            let Some(text) = path.next() else {
                return false;
            };
            let routed = routed.next();
            let fits = match segment {
                Segment::Literal(literal) => percent_decode_str(text).eq(literal.iter().copied()),
                // `/{code}` is not `/ping`, when the router has a route for each.
                Segment::Parameter { prefix } => {
                    let has_value = text.len() > prefix.len();
                    let start = percent_decode_str(text).take(prefix.len());
                    start.eq(prefix.iter().copied())
                        && routed.map_or(has_value, |routed| routed.contains('{'))
                }
                Segment::Rest => return true,
            };
            if !fits {
                return false;
            }
        }
        path.next().is_none()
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

    /// Routers answer HEAD with the handler for GET.
    pub(crate) fn takes_method(&self, method: &str) -> bool {
        self.method
            .is_none_or(|own| own == method || (own, method) == ("GET", "HEAD"))
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, String> {
        let is_plain = |text: &str| !text.contains(['{', '}']);
        if text.starts_with([':', '<']) || text.contains('*') && is_plain(text) {
            return Err(format!(
                "has `{text}`; write a parameter as `{{id}}`, and the rest of a path as `{{*rest}}`"
            ));
        }
        if is_plain(text) {
            return Ok(Self::Literal(percent_decode_str(text).collect()));
        }
        let parameter = text.strip_suffix('}').and_then(|text| text.split_once('{'));
        match parameter.filter(|(prefix, name)| is_plain(prefix) && is_plain(name)) {
            Some(("", name)) if name.starts_with('*') => Ok(Self::Rest),
            Some((prefix, name)) if !name.starts_with('*') => Ok(Self::Parameter {
                prefix: percent_decode_str(prefix).collect(),
            }),
            _ => Err(format!(
                "has `{text}`; a segment may end in one parameter, such as `{{id}}`"
            )),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Some(method) => write!(f, "{method} {}", self.template),
            None => f.write_str(&self.template),
        }
    }
}
