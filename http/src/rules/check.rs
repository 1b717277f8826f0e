//! From rules as written to rules that can do what they say.

use counterstore::bounds::MAX_OPS;
use counterstore::{Error, OnFailure, TimeZone};
use http::HeaderName;

use super::builder::Draft;
use super::{Duplicate, DuplicateRule, Limit, LimitRule, Rule, Rules, RulesBuilder};
use crate::client::{Clients, parse_network};
use crate::route::Route;

const MAX_NAME_BYTES: usize = 128;
const MAX_RULES_AND_ROUTES: usize = 2000;
const MAX_PARTS: usize = 8;
const DEFAULT_MAX_BODY: usize = 2 << 20;

/// What one store call takes.
const MAX_RATES_AT_ONCE: usize = MAX_OPS / 2;

/// What is wrong, and where a file would have it.
pub(super) struct Mistake {
    /// `limit` or `duplicate`, and which of those; `None` at the top of the file.
    pub(super) table: Option<(&'static str, usize)>,
    pub(super) key: &'static str,
    /// Which entry, if the key has a list.
    pub(super) entry: usize,
    pub(super) message: String,
}

type Checked<T> = Result<T, Mistake>;

fn mistake(key: &'static str, entry: usize, message: impl Into<String>) -> Mistake {
    Mistake {
        table: None,
        key,
        entry,
        message: message.into(),
    }
}

pub(super) fn rules(written: RulesBuilder) -> Checked<Rules> {
    let mut rules = Rules {
        store: None,
        clients: clients(&written)?,
        time_zone: written.time_zone,
        headers: written.headers,
        limits: Vec::new(),
        duplicates: Vec::new(),
    };
    let within = |table, index| {
        move |mistake| Mistake {
            table: Some((table, index)),
            ..mistake
        }
    };
    for (index, written) in written.limits.into_iter().enumerate() {
        let limit = limit(written, &rules).map_err(within("limit", index))?;
        rules.limits.push(limit);
    }
    for (index, written) in written.duplicates.into_iter().enumerate() {
        let duplicate = duplicate(written, &rules).map_err(within("duplicate", index))?;
        rules.duplicates.push(duplicate);
    }
    let limits = (0..rules.limits.len()).map(|index| ("limit", index));
    let tables = limits.chain((0..rules.duplicates.len()).map(|index| ("duplicate", index)));
    for (rule, (table, index)) in rules.all().zip(tables) {
        fits_one_call(rule, &rules).map_err(within(table, index))?;
    }
    Ok(rules)
}

fn clients(written: &RulesBuilder) -> Checked<Clients> {
    let trusted_proxies = each("trusted_proxies", &written.trusted_proxies, |text| {
        match parse_network(text) {
            None => Err(format!(
                "the trusted proxy {text:?} is not an address or a network, such as 10.0.0.0/8"
            )),
            Some(network) if network.prefix_len() == 0 => Err(format!(
                "trusting {network} would let any client choose its own address; list your proxies' networks"
            )),
            Some(network) => Ok(network),
        }
    })?;
    if written.client_ip_header.is_some() && trusted_proxies.is_empty() {
        let message =
            "client_ip_header is read only from trusted proxies; list yours in trusted_proxies";
        return Err(mistake("client_ip_header", 0, message));
    }
    let ipv6_prefix = written.ipv6_prefix.unwrap_or(64);
    if !(1..=128).contains(&ipv6_prefix) {
        return Err(mistake(
            "ipv6_prefix",
            0,
            "ipv6_prefix must be from 1 to 128, such as 56 or 64",
        ));
    }
    let header = written.client_ip_header.clone();
    let header = header.unwrap_or(HeaderName::from_static("x-forwarded-for"));
    Ok(Clients {
        trusted_proxies,
        header,
        ipv6_prefix,
    })
}

fn limit(written: LimitRule, earlier: &Rules) -> Checked<Limit> {
    let LimitRule {
        draft,
        by,
        observe_only,
    } = written;
    let rule = rule(draft, earlier)?;
    if by.len() > MAX_PARTS {
        return Err(mistake(
            "by",
            MAX_PARTS,
            format!("a limit can be by at most {MAX_PARTS} things"),
        ));
    }
    if observe_only && rule.on_store_failure == OnFailure::Allow {
        let message = "a limit that only observes never refuses; remove on_store_failure";
        return Err(mistake("on_store_failure", 0, message));
    }
    Ok(Limit {
        rule,
        by,
        observe_only,
    })
}

fn duplicate(written: DuplicateRule, earlier: &Rules) -> Checked<Duplicate> {
    let DuplicateRule {
        mut draft,
        max_body,
    } = written;
    if draft.rates.is_empty() {
        draft.rates.push("1/5s".into());
    }
    let rule = rule(draft, earlier)?;
    if rule.rates.len() > 1 {
        return Err(mistake(
            "rate",
            1,
            "a duplicate guard has one rate; add a guard for each other one",
        ));
    }
    if rule.rates.iter().any(|rate| rate.amount() == 0) {
        let message =
            "a guard that admits 0 would call a first request a duplicate; admit at least 1";
        return Err(mistake("rate", 0, message));
    }
    Ok(Duplicate {
        rule,
        max_body: max_body.unwrap_or(DEFAULT_MAX_BODY),
    })
}

fn rule(draft: Draft, earlier: &Rules) -> Checked<Rule> {
    let so_far: usize = earlier.all().map(|rule| 1 + rule.routes.len()).sum();
    if so_far + 1 + draft.routes.len() > MAX_RULES_AND_ROUTES {
        let message = format!(
            "there may be at most {MAX_RULES_AND_ROUTES} rules and routes; cover several with `{{*rest}}`"
        );
        return Err(mistake("route", 0, message));
    }
    let routes = each("route", &draft.routes, Route::parse)?;
    let rates = each("rate", &draft.rates, |text| {
        text.parse().map_err(|error: Error| error.message().into())
    })?;
    let name = match (&draft.name, routes.first().map(Route::to_string)) {
        (Some(name), _) => checked_name(name.trim())?,
        (None, Some(route)) => route[..route.floor_char_boundary(MAX_NAME_BYTES)].into(),
        (None, None) => "duplicates".into(),
    };
    if earlier
        .all()
        .any(|other| other.name.eq_ignore_ascii_case(&name))
    {
        let message = format!("two rules are called {name:?}; give this one another `name`");
        return Err(mistake("name", 0, message));
    }
    let Draft {
        on_store_failure,
        refund_on_5xx,
        ..
    } = draft;
    let rule = Rule {
        name,
        routes,
        rates,
        on_store_failure,
        refund_on_5xx,
    };
    rates_work(&rule, earlier.time_zone())?;
    Ok(rule)
}

fn checked_name(name: &str) -> Checked<String> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(name.into());
    }
    let message = format!(
        "a rule's name must be one line of 1 to {MAX_NAME_BYTES} bytes, such as \"per-ip\""
    );
    Err(mistake("name", 0, message))
}

fn rates_work(rule: &Rule, zone: Option<&TimeZone>) -> Checked<()> {
    let name = &rule.name;
    let Err(error) = rule.limiter(zone).check_rates() else {
        return Ok(());
    };
    let message = if rule.rates.is_empty() {
        format!("the limit {name:?} has no rate; add one, such as rate = \"100/minute\"")
    } else if zone.is_none() && rule.limiter(Some(&TimeZone::UTC)).check_rates().is_ok() {
        format!(
            "the rule {name:?} needs to know when a day ends; \
             set a zone before the rules, such as time_zone = \"UTC\""
        )
    } else {
        format!("in the rule {name:?}, {}", error.message())
    };
    Err(mistake("rate", 0, message))
}

/// All the rules that match a request are charged in one call, which has a size limit.
fn fits_one_call(rule: &Rule, rules: &Rules) -> Checked<()> {
    let rates_on = |route: Option<&Route>| -> usize {
        let covers = |other: &Route| route.is_some_and(|route| other.covers(route));
        let matching = rules
            .all()
            .filter(|other| other.routes.is_empty() || other.routes.iter().any(covers));
        matching.map(|other| other.rates.len()).sum()
    };
    let most = rule.routes.iter().map(|route| rates_on(Some(route))).max();
    if most.unwrap_or_else(|| rates_on(None)) > MAX_RATES_AT_ONCE {
        let message = format!(
            "one request would be charged at more than {MAX_RATES_AT_ONCE} rates; narrow the rules with `route`"
        );
        return Err(mistake("rate", 0, message));
    }
    Ok(())
}

fn each<T>(
    key: &'static str,
    texts: &[String],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Checked<Vec<T>> {
    let entries = texts.iter().enumerate();
    entries
        .map(|(entry, text)| parse(text).map_err(|message| mistake(key, entry, message)))
        .collect()
}
