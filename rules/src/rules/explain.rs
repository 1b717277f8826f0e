//! Rules in words.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use counterstore::jiff::SignedDuration;
use counterstore::{Algorithm, OnFailure, Rate, Unit};

use super::{Duplicate, Exemptions, Limit, Plan, Rule, Rules};
use crate::By;

/// One rule, or how clients are known, in words. It displays as `name: text`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// `clients`, `except`, `limit` or `duplicate`.
    pub kind: &'static str,
    /// The rule's name.
    pub name: String,
    /// Whole sentences, on one line.
    pub text: String,
    /// The rates of a limit, without its plans, or of a duplicate guard.
    pub rates: Vec<Rate>,
    /// Whether it is a limit that lets through what it would refuse.
    pub observe_only: bool,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.text)
    }
}

impl Rules {
    /// Says how clients are known, and then what each rule does. It leaves out the store's URL.
    pub fn explain(&self) -> Vec<Explanation> {
        let explanation = |kind, name: &str, text| Explanation {
            kind,
            name: name.into(),
            text,
            rates: Vec::new(),
            observe_only: false,
        };
        let mut all = vec![explanation("clients", "clients", self.explain_clients())];
        if !self.except.is_empty() {
            let text = format!("No rule applies to requests {}.", exempt(&self.except));
            all.push(explanation("except", "except", text));
        }
        for limit in &self.limits {
            all.push(Explanation {
                rates: limit.rule.rates.clone(),
                observe_only: limit.observe_only,
                ..explanation("limit", &limit.rule.name, self.explain_limit(limit))
            });
        }
        for guard in &self.duplicates {
            all.push(Explanation {
                rates: guard.rule.rates.clone(),
                ..explanation("duplicate", &guard.rule.name, self.explain_duplicate(guard))
            });
        }
        all
    }

    fn explain_clients(&self) -> String {
        let clients = &self.clients;
        let (header, networks) = (
            &clients.header,
            join(&clients.trusted_proxies.listed, " or "),
        );
        let whose = match (clients.trusted_hops, networks.is_empty()) {
            (0, true) => "the peer's; no proxy is trusted".into(),
            (0, false) => format!(
                "the peer's, unless that is in {networks}; then it is the last untrusted one in {header}"
            ),
            (hops, none_listed) => format!(
                "number {hops} from the right in {header}, as every request passes {}{}",
                if hops == 1 {
                    "1 proxy".into()
                } else {
                    format!("{hops} proxies")
                },
                match none_listed {
                    true => String::new(),
                    false => format!("; addresses in {networks} are passed over too"),
                }
            ),
        };
        format!(
            "A client's address is {whose}. Each IPv6 /{} is one client.",
            clients.ipv6_prefix
        )
    }

    fn explain_limit(&self, limit: &Limit) -> String {
        let Limit { rule, by, .. } = limit;
        let things = by.iter().map(|by| match by {
            By::Ip => "client address".into(),
            By::Route => "route".into(),
            By::User => "user".into(),
            By::Header(name) => format!("value of the {name} header"),
            By::Key(_) => "key".into(),
        });
        let who = match by.len() {
            0 => "All clients together".into(),
            1 => format!("Each {}", join(things, "")),
            _ => format!("Each combination of {}", join(things, " and ")),
        };
        let shared = match &rule.routes[..] {
            _ if by.iter().any(|by| matches!(by, By::Route)) => "",
            [_] => "",
            _ => ", counted together",
        };
        let rates = |plan: &[Rate]| self.explain_rates(&limit.rates_on(plan), "request");
        let mut text = format!(
            "{who} may make {}, on {}{shared}.",
            rates(&[]),
            routes(rule)
        );
        if limit.cost != 1 {
            text += &format!(" Each request counts as {}.", limit.cost);
        }
        for Plan { name, rates: plan } in &limit.plans {
            text += &format!(" The plan {name} allows {}.", rates(plan));
        }
        if by.iter().any(|by| !matches!(by, By::Ip | By::Route)) {
            text += " A request that has none is limited by its address.";
        }
        if limit.verified {
            text += " The header is taken to have been checked already.";
        }
        if let Some(lease) = limit.lease {
            text += &format!(
                " A crashed instance's places come back within {}.",
                span(lease)
            );
        }
        text += match limit.observe_only {
            true => " It only observes: more are logged, and let through.",
            false => " More get 429.",
        };
        text += &self.outcomes(rule, !limit.observe_only);
        let share = |rate: &Rate| rate.capacity().div_ceil(self.instances.into());
        let too_small = |rate: &&Rate| (1..limit.cost).contains(&share(rate));
        if rule.on_store_failure == OnFailure::Local
            && let Some(rate) = rule.rates.iter().find(too_small)
        {
            text += &format!(" No request fits that share of `{rate}`.");
        }
        text
    }

    fn explain_duplicate(&self, Duplicate { rule, max_body }: &Duplicate) -> String {
        let any_method =
            rule.routes.is_empty() || rule.routes.iter().any(|route| route.method.is_none());
        format!(
            "Each caller may make {}, on {}{}. More get 409, and a body over {} gets 413.{}",
            self.explain_rates(&rule.rates, "identical request"),
            routes(rule),
            if any_method {
                ", leaving out safe methods such as GET"
            } else {
                ""
            },
            ByteSize::b(*max_body as u64),
            self.outcomes(rule, true)
        )
    }

    fn explain_rates(&self, rates: &[Rate], thing: &str) -> String {
        match rates {
            [] => format!("any number of {thing}s"),
            rates => join(
                rates.iter().map(|rate| self.explain_rate(rate, thing)),
                ", and ",
            ),
        }
    }

    fn explain_rate(&self, rate: &Rate, thing: &str) -> String {
        let zone = self.time_zone().and_then(|zone| zone.iana_name());
        let (amount, period) = (count(rate.amount(), thing), span(rate.period()));
        match (rate.algorithm(), zone) {
            (Algorithm::Calendar(unit @ (Unit::Second | Unit::Minute | Unit::Hour)), _)
            | (Algorithm::Calendar(unit), None) => {
                format!("{amount} each calendar {}", unit.as_str())
            }
            (Algorithm::Calendar(unit), Some(zone)) => {
                format!("{amount} each calendar {} in {zone}", unit.as_str())
            }
            (Algorithm::FirstHit { .. }, _) => format!("{amount} in the {period} from the first"),
            (Algorithm::Sliding { .. }, _) => format!("{amount} in a sliding window of {period}"),
            (Algorithm::Rolling { .. }, _) => format!("{amount} in any {period}"),
            (Algorithm::Gcra { burst, .. }, _) => {
                format!("{amount} every {period} in bursts of up to {burst}")
            }
            (
                Algorithm::Lockout {
                    lock_ms,
                    max_lock_ms,
                    ..
                },
                _,
            ) => {
                let [lock, longest] =
                    [lock_ms, max_lock_ms].map(|ms| span(Duration::from_millis(ms)));
                let growth = match lock == longest {
                    true => String::new(),
                    false => format!(" that doubles each time, up to {longest}"),
                };
                format!(
                    "{amount} in the {period} from the first, the last of which starts a lock of {lock}{growth}"
                )
            }
            (Algorithm::InFlight, _) => format!("{amount} at once"),
            _ => format!("{thing}s at {rate}"),
        }
    }

    fn outcomes(&self, rule: &Rule, enforced: bool) -> String {
        let mut text = String::new();
        if !rule.except.is_empty() {
            text += &format!(" It leaves out requests {}.", exempt(&rule.except));
        }
        if rule.refund_on_5xx {
            text += " A 5xx response is not counted.";
        }
        if enforced {
            let fallback = match (rule.on_store_failure, self.instances) {
                (OnFailure::Allow, _) => "this rule lets requests through".into(),
                (OnFailure::Local, 1) => {
                    "each instance counts by itself, with the whole of each amount".into()
                }
                (OnFailure::Local, instances) => {
                    format!("each instance counts by itself, with 1/{instances} of each amount")
                }
                _ => String::from("requests get 503"),
            };
            text += &format!(" If the store fails, {fallback}.");
        }
        text
    }
}

fn exempt(except: &Exemptions) -> String {
    let routes = except
        .routes
        .iter()
        .map(|(route, ())| format!("on {route}"));
    let networks = except
        .networks
        .listed
        .iter()
        .map(|network| format!("from {network}"));
    let users = except
        .users
        .iter()
        .map(|user| format!("by the user {user}"));
    join(routes.chain(networks).chain(users), ", or ")
}

fn span(duration: Duration) -> String {
    let duration = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{duration:#}")
}

fn routes(rule: &Rule) -> String {
    match &rule.routes[..] {
        [] => "all routes".into(),
        routes => join(routes, " and "),
    }
}

pub(super) fn count(amount: u64, thing: &str) -> String {
    format!("{amount} {thing}{}", if amount == 1 { "" } else { "s" })
}

fn join(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(separator)
}
