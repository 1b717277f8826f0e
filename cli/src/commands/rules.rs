//! `check`, and what `--rules` means to the other commands.

use std::path::Path;

use counterstore::{Rate, TimeZone};
use counterstore_http::{Explanation, Rules};
use serde_json::json;

use super::Done;
use crate::args::Service;
use crate::failure::Failure;
use crate::location::{Location, empty_store};
use crate::report::Report;
use crate::text::printable;

/// The store and zone of a command: from its options, else its rules file, else the environment.
pub(super) struct Context {
    pub(super) location: Location,
    pub(super) rules: Option<Rules>,
    /// `None` stands for the system's.
    pub(super) chosen_zone: Option<TimeZone>,
}

impl Context {
    pub(super) fn new(url: Option<String>, service: Service) -> Result<Self, Failure> {
        let rules = service.rules.map(Rules::load).transpose()?;
        let url = url.or_else(|| Some(rules.as_ref()?.store()?.into()));
        Ok(Self {
            location: Location::new(url),
            chosen_zone: service.tz.or_else(|| rules.as_ref()?.time_zone().cloned()),
            rules,
        })
    }

    pub(super) fn zone(&self) -> TimeZone {
        self.chosen_zone.clone().unwrap_or_else(TimeZone::system)
    }
}

/// The limiter's name and rates, and the subject, that a service with these rules charges.
pub(super) async fn address(
    rules: &Rules,
    name: Option<&str>,
    parts: &[String],
) -> Result<(String, Vec<Rate>, String), Failure> {
    let name = name.ok_or_else(|| {
        let limits = rules
            .explain()
            .into_iter()
            .filter(|rule| rule.kind == "limit");
        let names: Vec<_> = limits.map(|limit| limit.name).collect();
        Failure::input(format!("--rules needs --name with one of {names:?}"))
    })?;
    let limiter = rules.limiter(name, empty_store().await?)?;
    let subject = rules.subject(name, parts)?;
    Ok((limiter.name().into(), limiter.rates().collect(), subject))
}

pub(super) fn check(path: &Path) -> Done {
    let rules = Rules::load(path)?;
    let explanations = rules.explain();
    let as_json = |Explanation { kind, name, text }: &Explanation| json!({ "kind": kind, "name": name, "text": text });
    let json: Vec<_> = explanations.iter().map(as_json).collect();
    let report = Report::new(json!({ "valid": true, "rules": json }))
        .text(printable(format!("{} is valid.", path.display())));
    let paragraph = |rule: &Explanation| format!("\n{}", printable(rule.to_string()));
    Ok(explanations
        .iter()
        .map(paragraph)
        .fold(report, Report::text))
}
