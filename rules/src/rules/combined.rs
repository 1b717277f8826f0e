//! The checks that look at all the rules on a route together.

use counterstore::Algorithm;
use counterstore::bounds::MAX_OPS;

use super::mistake::{Checked, mistake};
use super::{Limit, Rule, Rules};
use crate::By;
use crate::route::{Route, RouteIndex};

/// What one store call takes.
const MAX_RATES_AT_ONCE: usize = MAX_OPS / 2;

pub(super) fn check(rules: &Rules) -> Checked<()> {
    let coverage = Coverage::new(rules);
    let most_rates = |limit: &Limit| {
        let planned = limit
            .plans
            .iter()
            .map(|plan| limit.rates_on(&plan.rates).len());
        planned.fold(limit.rule.rates.len(), usize::max)
    };
    let mut rates: Vec<_> = rules.limits.iter().map(most_rates).collect();
    rates.resize(rates.len() + rules.duplicates.len(), 1);

    for (index, rule) in rules.all().enumerate() {
        let fits = |route| {
            coverage
                .of(route)
                .iter()
                .map(|&rule| rates[rule])
                .sum::<usize>()
                <= MAX_RATES_AT_ONCE
        };
        if !routes_of(rule).all(fits) {
            let message = format!(
                "one request would be charged at more than {MAX_RATES_AT_ONCE} rates; narrow the rules with `route`"
            );
            let mistake = mistake("rate", 0, message);
            return Err(match index.checked_sub(rules.limits.len()) {
                Some(index) => mistake.in_rule("duplicate", index),
                None => mistake.in_rule("limit", index),
            });
        }
    }
    for (index, limit) in rules.limits.iter().enumerate() {
        let is_bounded = |route| {
            let mut others = coverage
                .of(route)
                .into_iter()
                .filter_map(|other| rules.limits.get(other));
            others.any(|other| bounds(other, limit, route))
        };
        if limit.is_forgeable() && !routes_of(&limit.rule).all(is_bounded) {
            let message = format!(
                "a client can make up header values, and fill the store with allowances of {:?}; \
                 add a limit by \"ip\" that covers its routes, with a rate such as \"100/minute\", or \
                 verified = true if a proxy or an earlier layer checks the header",
                limit.rule.name
            );
            return Err(mistake("by", 0, message).in_rule("limit", index));
        }
    }
    Ok(())
}

/// Whether `other`, which covers `route`, limits by address whatever `limit` counts there.
fn bounds(other: &Limit, limit: &Limit, route: Option<&Route>) -> bool {
    let is_a_gap = |exempt: &Route| !limit.rule.except.cover_all_of(exempt);
    let exempt = &other.rule.except.routes;
    let has_a_gap = || match route {
        Some(route) => exempt.any_overlapping(route, is_a_gap),
        None => exempt.iter().any(|(exempt, ())| is_a_gap(exempt)),
    };
    // Under `at once` alone, a client can still send any number of requests, one after another.
    let mut rates = other.rule.rates.iter();
    !other.observe_only
        && rates.any(|rate| rate.algorithm() != Algorithm::InFlight)
        && other.by.iter().any(|by| matches!(by, By::Ip))
        && other.by.iter().all(|by| matches!(by, By::Ip | By::Route))
        && !has_a_gap()
}

/// `None` stands for all routes.
fn routes_of(rule: &Rule) -> impl Iterator<Item = Option<&Route>> {
    let all = rule.routes.is_empty().then_some(None);
    rule.routes.iter().map(Some).chain(all)
}

/// Rules by their positions, the limits first.
struct Coverage {
    everywhere: Vec<usize>,
    routes: RouteIndex<usize>,
}

impl Coverage {
    fn new(rules: &Rules) -> Self {
        let (mut everywhere, mut routes) = (Vec::new(), RouteIndex::default());
        for (index, rule) in rules.all().enumerate() {
            if rule.routes.is_empty() {
                everywhere.push(index);
            }
            for route in &rule.routes {
                routes.insert(route.clone(), index);
            }
        }
        Self { everywhere, routes }
    }

    /// The rules that are on every request of `route`.
    fn of(&self, route: Option<&Route>) -> Vec<usize> {
        let covering = route
            .into_iter()
            .flat_map(|route| self.routes.covering(route));
        let mut rules: Vec<_> = covering.map(|(_, rule)| *rule).collect();
        rules.dedup();
        rules.extend(&self.everywhere);
        rules
    }
}
