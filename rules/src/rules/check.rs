//! From rules as written to rules that can do what they say.

use std::collections::HashSet;
use std::time::Duration;

use counterstore::bounds::{MAX_COUNT, MAX_TTL};
use counterstore::{Algorithm, Error, OnFailure, Rate, TimeZone};
use http::HeaderName;

use super::builder::Draft;
use super::except::Exemptions;
use super::mistake::{Checked, each, mistake};
use super::names::Names;
use super::{
    Duplicate, DuplicateRule, Limit, LimitRule, Plan, Rule, Rules, RulesBuilder, combined, limiter,
};
use crate::client::Clients;
use crate::forwarded::MAX_HOPS;
use crate::networks::{Networks, parse_network};
use crate::route::{Route, RouteIndex};
use crate::{By, invalid};

const MAX_NAME_BYTES: usize = 128;
const MAX_RULES_AND_ROUTES: usize = 10_000;
const MAX_PARTS: usize = 8;
const DEFAULT_MAX_BODY: usize = 2 << 20;
const DEFAULT_MAX_BUFFERED: usize = 128 << 20;
const DEFAULT_BODY_TIMEOUT: Duration = Duration::from_secs(30);

impl RulesBuilder {
    /// Checks the rules, as those of a file are checked.
    pub fn build(self) -> counterstore::Result<Rules> {
        rules(self).map_err(|mistake| invalid(mistake.message))
    }
}

/// What a rule's check needs to know of the rules before it.
struct Earlier<'a> {
    zone: Option<&'a TimeZone>,
    except: &'a Exemptions,
    /// In lower case.
    names: HashSet<String>,
    rules_and_routes: usize,
}

pub(super) fn rules(written: RulesBuilder) -> Checked<Rules> {
    let clients = clients(&written)?;
    let except = written.except.check()?;
    if written.instances == Some(0) {
        return Err(mistake("instances", 0, "instances must be at least 1"));
    }
    if written.body_timeout == Some(Duration::ZERO) {
        let message = "no body arrives in no time; set a body_timeout such as \"30s\"";
        return Err(mistake("body_timeout", 0, message));
    }
    let mut earlier = Earlier {
        zone: written.time_zone.as_ref(),
        except: &except,
        names: HashSet::new(),
        rules_and_routes: 0,
    };
    let (mut limits, mut duplicates) = (Vec::new(), Vec::new());
    for (index, written) in written.limits.into_iter().enumerate() {
        let checked = limit(written, &mut earlier);
        limits.push(checked.map_err(|mistake| mistake.in_rule("limit", index))?);
    }
    for (index, written) in written.duplicates.into_iter().enumerate() {
        let checked = duplicate(written, &mut earlier);
        duplicates.push(checked.map_err(|mistake| mistake.in_rule("duplicate", index))?);
    }
    let rules = Rules {
        store: None,
        time_zone: written.time_zone,
        clients,
        headers: written.headers,
        instances: written.instances.unwrap_or(1),
        except,
        max_buffered: max_buffered(written.max_buffered, &duplicates)?,
        body_timeout: written.body_timeout.unwrap_or(DEFAULT_BODY_TIMEOUT),
        limit_names: Names::new(limits.iter().map(|limit| &limit.rule.name)),
        limits,
        duplicates,
    };
    combined::check(&rules)?;
    Ok(rules)
}

fn max_buffered(written: Option<usize>, guards: &[Duplicate]) -> Checked<usize> {
    let largest = guards.iter().map(|guard| guard.max_body).max().unwrap_or(0);
    match written {
        None => Ok(DEFAULT_MAX_BUFFERED.max(largest)),
        Some(bytes) if bytes >= largest => Ok(bytes),
        Some(_) => Err(mistake(
            "max_buffered",
            0,
            format!(
                "a guard takes bodies of {largest} bytes, which would not fit; raise max_buffered, or lower its max_body"
            ),
        )),
    }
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
    let trusted_hops = written.trusted_hops;
    if trusted_hops > MAX_HOPS {
        let message = format!(
            "trusted_hops is at most {MAX_HOPS}; count the proxies in front of the service"
        );
        return Err(mistake("trusted_hops", 0, message));
    }
    if written.client_ip_header.is_some() && trusted_proxies.is_empty() && trusted_hops == 0 {
        let message = "client_ip_header is read only from trusted proxies; \
                       list yours in trusted_proxies, or count them in trusted_hops";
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
        trusted_proxies: Networks::new(trusted_proxies),
        trusted_hops,
        header,
        ipv6_prefix,
        warned_of_proxy: Default::default(),
    })
}

fn limit(written: LimitRule, earlier: &mut Earlier<'_>) -> Checked<Limit> {
    let rule = rule(written.draft, earlier)?;
    let plans = plans(&written.plans, &rule.name, earlier.zone)
        .map_err(|mistake| mistake.within("plans"))?;
    let limit = Limit {
        plan_names: Names::new(plans.iter().map(|plan| &plan.name)),
        plans,
        rule,
        by: written.by,
        cost: written.cost.unwrap_or(1),
        lease: written.lease,
        verified: written.verified,
        observe_only: written.observe_only,
    };
    if limit.by.len() > MAX_PARTS {
        let message = format!("a limit can be by at most {MAX_PARTS} things");
        return Err(mistake("by", MAX_PARTS, message));
    }
    if limit.observe_only && limit.rule.on_store_failure != OnFailure::Error {
        let message = "a limit that only observes never refuses; remove on_store_failure";
        return Err(mistake("on_store_failure", 0, message));
    }
    if limit.verified && !limit.by.iter().any(|by| matches!(by, By::Header(_))) {
        let message = "verified is about a header, and this limit is by none; remove it";
        return Err(mistake("verified", 0, message));
    }
    let planned = limit.plans.iter().flat_map(|plan| &plan.rates);
    let rates: Vec<_> = limit.rule.rates.iter().chain(planned).copied().collect();
    cost_fits(limit.cost, &rates)?;
    if let Some(lease) = limit.lease {
        if !rates
            .iter()
            .any(|rate| rate.algorithm() == Algorithm::InFlight)
        {
            let message = "only a rate such as \"5 at once\" has a lease; remove it";
            return Err(mistake("lease", 0, message));
        }
        if lease.is_zero() || lease > MAX_TTL {
            return Err(mistake(
                "lease",
                0,
                "a lease is from 1 ms to 100 years long, such as \"30s\"",
            ));
        }
    }
    Ok(limit)
}

fn plans(
    written: &[(String, Vec<String>)],
    rule: &str,
    zone: Option<&TimeZone>,
) -> Checked<Vec<Plan>> {
    let (mut plans, mut names) = (Vec::new(), HashSet::new());
    for (key, texts) in written {
        let name = checked_name(key, "plan", key)?;
        if !names.insert(name.to_ascii_lowercase()) {
            return Err(mistake(
                key,
                0,
                format!("two plans are called {name:?}; remove one"),
            ));
        }
        let rates = each(key, texts, parse_rate)?;
        if rates != [Rate::UNLIMITED] {
            rates_work(key, &rates, &format!("the plan {name:?} of {rule:?}"), zone)?;
        }
        plans.push(Plan { name, rates });
    }
    Ok(plans)
}

/// A rate of zero refuses everything on purpose, whatever the cost.
fn cost_fits(cost: u64, rates: &[Rate]) -> Checked<()> {
    let too_small = |rate: &&Rate| (1..cost).contains(&rate.capacity());
    let message = match rates.iter().find(too_small) {
        _ if cost == 0 => "a cost of 0 counts nothing; leave requests out with `except`".into(),
        _ if cost > MAX_COUNT => format!("a cost is at most {MAX_COUNT}"),
        Some(rate) => {
            format!("no request that costs {cost} fits `{rate}`; lower the cost, or raise the rate")
        }
        None => return Ok(()),
    };
    Err(mistake("cost", 0, message))
}

fn duplicate(written: DuplicateRule, earlier: &mut Earlier<'_>) -> Checked<Duplicate> {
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

fn rule(draft: Draft, earlier: &mut Earlier<'_>) -> Checked<Rule> {
    earlier.rules_and_routes += 1 + draft.routes.len() + draft.except.routes.len();
    if earlier.rules_and_routes > MAX_RULES_AND_ROUTES {
        let message = format!(
            "there may be at most {MAX_RULES_AND_ROUTES} rules and routes; cover several with `{{*rest}}`"
        );
        return Err(mistake("route", 0, message));
    }
    let routes = each("route", &draft.routes, Route::parse_in_rule)?;
    let name = match (&draft.name, routes.first().map(Route::to_string)) {
        (Some(name), _) => checked_name("name", "rule", name)?,
        (None, Some(route)) => route[..route.floor_char_boundary(MAX_NAME_BYTES)].into(),
        (None, None) => "duplicates".into(),
    };
    if !earlier.names.insert(name.to_ascii_lowercase()) {
        let message = format!("two rules are called {name:?}; give this one another `name`");
        return Err(mistake("name", 0, message));
    }
    let except = draft.except.check()?;
    if except.has_routes() && !routes.is_empty() {
        let own: RouteIndex<()> = routes.iter().map(|route| (route.clone(), ())).collect();
        let mut exempt = except.routes.iter().map(|(route, ())| route).enumerate();
        if let Some((entry, exempt)) = exempt.find(|(_, it)| !own.any_overlapping(it, |_| true)) {
            let message = format!("{exempt} is on none of this rule's routes; check its spelling");
            return Err(mistake("route", entry, message).within("except"));
        }
    }
    let is_exempt = |route| except.cover_all_of(route) || earlier.except.cover_all_of(route);
    if !routes.is_empty() && routes.iter().all(is_exempt) {
        let message = format!(
            "`except` covers every route of {name:?}, so it would never apply; narrow the \
             exemption, or remove the rule"
        );
        let is_own = routes.iter().any(|route| except.cover_all_of(route));
        let mistake = mistake("route", 0, message);
        return Err(if is_own {
            mistake.within("except")
        } else {
            mistake
        });
    }
    let rates = each("rate", &draft.rates, parse_rate)?;
    rates_work("rate", &rates, &format!("the rule {name:?}"), earlier.zone)?;
    Ok(Rule {
        rates,
        name,
        routes,
        except,
        on_store_failure: draft.on_store_failure,
        refund_on_5xx: draft.refund_on_5xx,
    })
}

fn checked_name(key: &str, thing: &str, name: &str) -> Checked<String> {
    let name = name.trim();
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(name.into());
    }
    let message = format!("a {thing}'s name must be one line of 1 to {MAX_NAME_BYTES} bytes");
    Err(mistake(key, 0, message))
}

fn parse_rate(text: &str) -> Result<Rate, String> {
    text.parse().map_err(|error: Error| error.message().into())
}

/// Whether a limiter can have the `rates` at `key`, which belong to `owner`.
fn rates_work(key: &str, rates: &[Rate], owner: &str, zone: Option<&TimeZone>) -> Checked<()> {
    let check = |zone| limiter("rule", rates, zone).check_rates();
    let Err(error) = check(zone) else {
        return Ok(());
    };
    let message = if rates.is_empty() {
        format!("{owner} has no rate; add one, such as {key} = \"100/minute\"")
    } else if zone.is_none() && check(Some(&TimeZone::UTC)).is_ok() {
        format!(
            "{owner} needs to know when a day ends; \
             set a zone before the rules, such as time_zone = \"UTC\""
        )
    } else {
        format!("in {owner}, {}", error.message())
    };
    Err(mistake(key, 0, message))
}
