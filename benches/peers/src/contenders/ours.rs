//! counterstore, through its public limiter.

use std::hint::black_box;

use anyhow::Result;
use counterstore::{Decision, Limiter};

use super::PERIOD;
use crate::load::Caller;

/// A fixed window from the first hit, as limitador and the hand-written script count.
pub fn window(limit: u32) -> String {
    format!("{limit}/{}s", PERIOD.as_secs())
}

/// GCRA, as governor counts.
pub fn bucket(limit: u32) -> String {
    format!("{} burst {limit}", window(limit))
}

pub async fn limiter(url: &str, rate: &str) -> Result<Limiter> {
    let store = counterstore::open(url).await?;
    Ok(Limiter::builder("api").rate(rate).build(store)?)
}

impl Caller for Limiter {
    async fn take(&mut self, subject: &String) -> bool {
        allowed(&Limiter::take(self, subject).await)
    }
}

#[derive(Clone)]
pub struct Synchronous(pub Limiter);

impl Caller for Synchronous {
    async fn take(&mut self, subject: &String) -> bool {
        allowed(&self.0.take_sync(subject))
    }
}

fn allowed(decision: &counterstore::Result<Decision>) -> bool {
    black_box(decision)
        .as_ref()
        .expect("the store answers")
        .allowed()
}
