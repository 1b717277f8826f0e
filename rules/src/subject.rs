//! What a limit tells requests apart by, and how that is spelled as a limiter's subject.
//!
//! A subject is its parts with `|` between them: `203.0.113.7|GET /links/*` or `user:alice`. Only
//! an address has no label, so no user, header or key can pose as the address it falls back to.
//! Stored keys hold this text, so it must not change.

use std::fmt::{self, Write};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use http::HeaderName;
use ipnet::Ipv6Net;

use crate::RequestHead;
use crate::forwarded::parse_address;
use crate::networks::parse_network;
use crate::route::{Route, UNMATCHED, split_at};

/// One of the things by which a limit tells requests apart.
///
/// A request that lacks its user, header or key is limited by its address instead.
#[derive(Clone)]
pub enum By {
    /// The client's address. IPv6 addresses are grouped by prefix.
    Ip,
    /// The method and the route's template, whatever the path's parameters and the query.
    Route,
    /// The `User` that the application has put in the request's extensions.
    User,
    /// A header's first value. It may be a secret: only its hash reaches a key or a log.
    Header(HeaderName),
    /// What a closure finds. [`By::key`] makes one.
    Key(Arc<FindKey>),
}

type FindKey = dyn Fn(RequestHead<'_>) -> Option<String> + Send + Sync;

impl By {
    /// Tells requests apart by the text that `find` returns, which is stored as it is.
    pub fn key(find: impl Fn(RequestHead<'_>) -> Option<String> + Send + Sync + 'static) -> Self {
        Self::Key(Arc::new(find))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        let by = match word.split_once(':') {
            None if word == "ip" => Some(Self::Ip),
            None if word == "route" => Some(Self::Route),
            None if word == "user" => Some(Self::User),
            Some((kind, name)) if kind.trim() == "header" => {
                name.trim().parse().ok().map(Self::Header)
            }
            _ => None,
        };
        by.ok_or_else(|| {
            format!(
                "a limit cannot be by {text:?}; use \"ip\", \"route\", \"user\" or \"header:NAME\""
            )
        })
    }
}

/// As the rules file spells it.
impl fmt::Debug for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::Route => f.write_str("route"),
            Self::User => f.write_str("user"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Key(_) => f.write_str("key"),
        }
    }
}

/// A subject being spelled at the end of a text.
pub(crate) struct Subject<'a> {
    text: &'a mut String,
    start: usize,
}

impl<'a> Subject<'a> {
    #[inline]
    pub(crate) fn after(text: &'a mut String) -> Self {
        let start = text.len();
        Self { text, start }
    }

    /// Returns where it stands in the text.
    #[inline]
    pub(crate) fn finish(self) -> Range<usize> {
        if self.text.len() == self.start {
            self.text.push_str("all");
        }
        self.start..self.text.len()
    }

    #[inline]
    pub(crate) fn push_address(&mut self, address: IpAddr, ipv6_prefix: u8) {
        self.start_part();
        match address {
            // As `Display` writes it, which would take a tenth of all that the layer does.
            IpAddr::V4(address) => {
                let text = &mut *self.text;
                for octet in address.octets() {
                    let [hundreds, tens, ones] = [octet / 100, octet / 10 % 10, octet % 10];
                    if octet >= 100 {
                        text.push(char::from(b'0' + hundreds));
                    }
                    if octet >= 10 {
                        text.push(char::from(b'0' + tens));
                    }
                    text.push(char::from(b'0' + ones));
                    text.push('.');
                }
                text.pop();
            }
            IpAddr::V6(address) => {
                let network = Ipv6Net::new(address, ipv6_prefix).unwrap_or(address.into());
                let _ = write!(self.text, "{}", network.trunc());
            }
        }
    }

    /// The parameters' names are left out, so that renaming one keeps the usage.
    pub(crate) fn push_route(&mut self, method: &str, template: Option<&str>) {
        self.start_part();
        let Some(mut template) = template else {
            return self.text.push_str(UNMATCHED);
        };
        self.text
            .push_str(if method == "HEAD" { "GET" } else { method });
        self.text.push(' ');
        while let Some((literal, rest)) = split_at(template, b'{')
            && let Some((name, rest)) = split_at(rest, b'}')
        {
            self.push_text(literal);
            self.text
                .push_str(if name.starts_with('*') { "**" } else { "*" });
            template = rest;
        }
        self.push_text(template);
    }

    pub(crate) fn push_user(&mut self, user: &str) {
        self.push_labelled("user:", user);
    }

    pub(crate) fn push_key(&mut self, key: &str) {
        self.push_labelled("key:", key);
    }

    pub(crate) fn push_header(&mut self, value: &[u8]) {
        self.push_labelled("header:", &blake3::hash(value.trim_ascii()).to_hex()[..32]);
    }

    /// Appends one part as an operator types it.
    pub(crate) fn push_typed(
        &mut self,
        by: &By,
        text: &str,
        ipv6_prefix: u8,
    ) -> Result<(), String> {
        let typed_address = |text: &str| {
            let is_one_client = |network: &ipnet::IpNet| match network.addr() {
                IpAddr::V4(_) => network.prefix_len() == 32,
                IpAddr::V6(_) => network.prefix_len() >= ipv6_prefix,
            };
            let network = parse_network(text).filter(is_one_client);
            network
                .map(|network| network.addr())
                .or_else(|| parse_address(text.trim()))
        };
        match (by, text.strip_prefix("ip:").and_then(typed_address)) {
            (By::Route, _) if text.trim() == UNMATCHED => self.push_route("", None),
            (By::Route, _) => {
                let route = Route::parse(text)?;
                let no_method =
                    || format!("the route {text:?} needs its method, as in \"GET {route}\"");
                self.push_route(route.method.ok_or_else(no_method)?, Some(&route.template));
            }
            (_, Some(address)) => self.push_address(address, ipv6_prefix),
            (By::Ip, None) => {
                let no_address = || format!("{text:?} is not an IP address, such as 203.0.113.7");
                self.push_address(typed_address(text).ok_or_else(no_address)?, ipv6_prefix);
            }
            _ if text.trim().is_empty() => {
                return Err(format!(
                    "the part for {by:?} is empty; a request without one is `ip:ADDRESS`"
                ));
            }
            (By::User, None) => self.push_user(text),
            (By::Header(_), None) => self.push_header(text.as_bytes()),
            (By::Key(_), None) => self.push_key(text),
        }
        Ok(())
    }

    #[inline]
    fn start_part(&mut self) {
        if self.text.len() > self.start {
            self.text.push('|');
        }
    }

    fn push_labelled(&mut self, label: &str, text: &str) {
        self.start_part();
        self.text.push_str(label);
        self.push_text(text);
    }

    /// Doubling the separator keeps text inside its part, as no part starts with one.
    fn push_text(&mut self, mut text: &str) {
        while let Some((piece, rest)) = split_at(text, b'|') {
            self.text.extend([piece, "||"]);
            text = rest;
        }
        self.text.push_str(text);
    }
}
