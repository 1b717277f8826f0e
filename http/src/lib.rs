//! A rules file for counterstore.

// Without the layers, nothing here looks at a request.
#![allow(dead_code)]

mod client;
mod forwarded;
mod route;
mod rules;
mod subject;

pub use rules::{DuplicateRule, Explanation, Headers, LimitRule, Rules, RulesBuilder};
pub use subject::By;
