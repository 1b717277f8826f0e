//! The location and options in an embedded store's URL.
//!
//! A general URL parser would take the `.` of `sled://./counters` for a host, and refuse spaces.

use percent_encoding::percent_decode_str;

use crate::{Result, invalid};

pub(super) struct Options {
    /// What stands between `://` and `?`.
    pub(super) location: String,
    values: Vec<(String, String)>,
}

impl Options {
    pub(super) fn parse(url: &str, known: &[&str]) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut options = Self {
            location: decode(location)?,
            values: Vec::new(),
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = decode(name)?.trim().to_ascii_lowercase();
            if !known.contains(&name.as_str()) {
                let known = known.join(", ");
                return Err(invalid(format!(
                    "{scheme}:// has no option {name:?}; it has {known}"
                )));
            }
            if options.get(&name).is_some() {
                return Err(invalid(format!("the option {name} is given twice")));
            }
            options.values.push((name, decode(value)?.trim().into()));
        }
        Ok(options)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values
            .iter()
            .find(|(found, _)| found == name)
            .map(|(_, value)| value.as_str())
    }

    /// What the option's word stands for. The first of `choices` is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: [(&str, T); 2]) -> Result<T> {
        let [(first, _), (second, _)] = choices;
        let word = self.get(name).unwrap_or(first);
        let chosen = choices
            .iter()
            .find(|(choice, _)| choice.eq_ignore_ascii_case(word));
        let unknown = || {
            invalid(format!(
                "the option {name} is {word:?}; it can be {first} or {second}"
            ))
        };
        Ok(chosen.ok_or_else(unknown)?.1)
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded
        .map_err(|_| invalid("the store's URL has a %-escape that is not UTF-8"))?
        .into())
}
