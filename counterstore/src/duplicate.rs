//! Duplicate suppression: a limit whose subject is the request's fingerprint.

use std::sync::Arc;
use std::time::Duration;

use counterstore_core::charges::Subject;
use serde::Serialize;

use crate::call::Part;
use crate::policy::Policy;
use crate::settings::{Kind, Settings};
use crate::{Call, Error, OnFailure, Rate, Result, Store, TimeZone, invalid};

/// Admits at most N identical requests in T, by default one in five seconds.
///
/// Requests are identical when their scope, caller and payload are. Only a BLAKE3 hash of those
/// reaches the store. To let the user retry after the work failed, [reserve](Call::reserve) the
/// call and [refund](crate::Receipt::refund) it.
///
/// ```
/// use counterstore::DuplicateGuard;
///
/// # #[tokio::main]
/// # async fn main() -> counterstore::Result<()> {
/// let guard = DuplicateGuard::builder("orders").build(counterstore::open("memory://").await?)?;
///
/// assert!(guard.call("POST /orders", "alice", b"2 tickets").take().await?.allowed());
/// assert!(!guard.call("POST /orders", "alice", b"2 tickets").take().await?.allowed());
/// assert!(guard.call("POST /orders", "bob", b"2 tickets").take().await?.allowed());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct DuplicateGuard(Arc<Policy>);

impl DuplicateGuard {
    /// Starts a guard called `name`, which is up to 128 bytes of any text.
    pub fn builder(name: &str) -> DuplicateGuardBuilder {
        DuplicateGuardBuilder {
            settings: Settings::new(Kind::Guard, name),
            rate: "1/5s".parse(),
        }
    }

    /// Starts a call for a request to `scope`, such as an endpoint, by `caller`.
    pub fn call(&self, scope: &str, caller: &str, payload: &[u8]) -> Call<'_> {
        let mut hasher = blake3::Hasher::new();
        for part in [scope.as_bytes(), caller.as_bytes(), payload] {
            // With the lengths, no bytes can move from one part to the next unnoticed.
            hasher
                .update(&(part.len() as u64).to_le_bytes())
                .update(part);
        }
        let fingerprint = hasher.finalize().to_hex().to_string();
        Call::new(Part::new(&self.0, Subject::new(fingerprint)))
    }

    /// Starts a call whose payload is a value. Values are identical when their JSON is, whatever
    /// the order of the keys in their maps. A value that has no JSON form is an error.
    pub fn call_with_value(
        &self,
        scope: &str,
        caller: &str,
        payload: &impl Serialize,
    ) -> Result<Call<'_>> {
        let mut json = serde_json::to_value(payload).map_err(|source| {
            invalid(format!("the payload has no JSON form: {source}")).with_source(source)
        })?;
        json.sort_all_objects();
        Ok(self.call(scope, caller, json.to_string().as_bytes()))
    }
}

/// The settings of a [`DuplicateGuard`].
#[derive(Debug)]
#[must_use]
pub struct DuplicateGuardBuilder {
    settings: Settings,
    rate: Result<Rate>,
}

impl DuplicateGuardBuilder {
    /// Sets how many identical requests are admitted. By default it is `1/5s`.
    pub fn rate(mut self, rate: impl TryInto<Rate, Error: Into<Error>>) -> Self {
        self.rate = rate.try_into().map_err(Into::into);
        self
    }

    /// Sets the zone of the calendar. A rate per day, week or month needs one.
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.settings.zone = Some(zone);
        self
    }

    /// Sets what a call gets when the store fails. By default it is the error.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.settings.on_failure = on_failure;
        self
    }

    /// Sets how many processes share the store, so that under [`OnFailure::Local`] each admits only
    /// its share, rounded up. By default it is 1.
    pub fn instances(mut self, instances: u32) -> Self {
        self.settings.instances = instances;
        self
    }

    /// Sets how long a [receipt](crate::Receipt) works once it has been serialised. By default
    /// it is a day.
    pub fn receipt_ttl(mut self, ttl: Duration) -> Self {
        self.settings.receipt_ttl = ttl;
        self
    }

    /// Checks the settings. It does not touch the store.
    pub fn build(self, store: Store) -> Result<DuplicateGuard> {
        Ok(DuplicateGuard(
            Policy::with_rates(self.settings, store, &[self.rate?])?.into(),
        ))
    }
}
