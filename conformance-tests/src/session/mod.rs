//! A case's hold on the store: its prefix, its clock and its transcript.

mod expect;
mod race;
mod shortcut;
mod time;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use counterstore_core::bounds::MAX_OPS;
use counterstore_core::{List, ManualClock, Reply, Result};

use crate::call::{Call, delete};
use crate::failure::Check;
use crate::fixture::{OpenSite, Opener};
use crate::settings::Settings;
use crate::transcript::Transcript;
use crate::{Fixture, Store, Time};

pub(crate) use race::race;
pub(crate) use time::START;

/// What lasts for a whole case, however many stores it opens.
pub(crate) struct Context {
    opener: Box<dyn Opener>,
    small: bool,
    prefix: String,
    sessions: AtomicU64,
    pub(crate) time: Time,
    pub(crate) settings: Settings,
    pub(crate) transcript: Transcript,
}

impl Context {
    pub(crate) fn new(fixture: &Arc<impl Fixture>, small: bool, settings: Settings) -> Self {
        Self {
            opener: Box::new(fixture.clone()),
            small,
            // The braces keep a case's keys in one slot of a Redis Cluster.
            prefix: format!("conformance:{{{:016x}}}:", fastrand::u64(..)),
            sessions: AtomicU64::new(0),
            time: fixture.time(),
            settings,
            transcript: Transcript::default(),
        }
    }

    fn unused_prefix(&self) -> String {
        format!(
            "{}{}:",
            self.prefix,
            self.sessions.fetch_add(1, Ordering::Relaxed)
        )
    }
}

#[derive(Clone)]
pub(crate) struct Session {
    // Declared before the site, so that it is dropped first.
    pub(crate) store: Store,
    pub(crate) site: Arc<dyn OpenSite>,
    pub(crate) context: Arc<Context>,
    clock: ManualClock,
    prefix: String,
}

impl Session {
    pub(crate) async fn open(context: Arc<Context>) -> Check<Self> {
        let clock = ManualClock::new(START);
        let (store, site) = context.opener.open(clock.clone(), context.small).await?;
        context.transcript.tick();
        Ok(Self {
            store,
            site,
            prefix: context.unused_prefix(),
            context,
            clock,
        })
    }

    /// The same store, with no keys and an empty transcript.
    pub(crate) fn afresh(&self) -> Self {
        self.context.transcript.clear();
        Self {
            prefix: self.context.unused_prefix(),
            ..self.clone()
        }
    }

    /// This session's keys, through `other`'s handle.
    pub(crate) fn through(&self, other: &Self) -> Self {
        Self {
            store: other.store.clone(),
            ..self.clone()
        }
    }

    pub(crate) async fn second_handle(&self) -> Check<Self> {
        let store = self.site.open_again(self.clock.clone()).await?;
        Ok(Self {
            store,
            ..self.clone()
        })
    }

    pub(crate) async fn reopen(self) -> Check<Self> {
        self.note(format_args!("close and reopen"));
        self.store.close().await?;
        drop(self.store);
        let store = self.site.open_again(self.clock.clone()).await?;
        Ok(Self { store, ..self })
    }

    /// Deletes the case's keys from a real-time store, which others may go on using.
    pub(crate) async fn tidy(&self) -> Check {
        if self.is_real_time() {
            let mut keys = self.store.list(&self.context.prefix).await?;
            // A driver under test may list too much.
            keys.retain(|key| key.starts_with(&self.context.prefix));
            for keys in keys.chunks(MAX_OPS) {
                let deletes: Vec<_> = keys.iter().map(|key| delete(key)).collect();
                self.store.apply(List::new(&deletes)?).await?;
                self.context.transcript.tick();
            }
        }
        Ok(())
    }

    /// The key that the store sees for `name`.
    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub(crate) fn keys_of(&self, call: &Call<'_>) -> Vec<String> {
        call.keys().iter().map(|name| self.key(name)).collect()
    }

    pub(crate) fn rounds(&self, usual: usize) -> usize {
        self.context.settings.rounds(usual)
    }

    pub(crate) fn note(&self, line: std::fmt::Arguments<'_>) {
        self.context.transcript.note(line);
    }

    /// Applies a list and notes it, before the call in case it hangs.
    pub(crate) async fn try_apply(&self, call: impl Into<Call<'_>>) -> Result<Reply> {
        let call = call.into();
        self.note(format_args!("{call:?}"));
        let result = self.apply_unnoted(call).await;
        self.note_result(&result);
        result
    }

    pub(crate) fn note_result(&self, result: &Result<Reply>) {
        match result {
            Ok(Reply {
                now,
                outcomes,
                replayed,
            }) => {
                let replayed = if *replayed { ", replayed" } else { "" };
                self.note(format_args!("    -> {outcomes:?} at {now}{replayed}"));
            }
            Err(error) => self.note(format_args!("    -> {:?}: {error}", error.kind())),
        }
    }

    /// For calls so many or so concurrent that a transcript of them would teach nothing.
    pub(crate) async fn apply_unnoted(&self, call: impl Into<Call<'_>>) -> Result<Reply> {
        let call = call.into();
        let keys = self.keys_of(&call);
        let call = call.with_keys(&keys);
        let result = self.store.apply(call.list()?).await;
        self.context.transcript.tick();
        result
    }

    /// The names of the live keys that start with `prefix`. Any other key comes back whole.
    pub(crate) async fn list(&self, prefix: &str) -> Check<Vec<String>> {
        self.note(format_args!("list {prefix:?}"));
        let keys = self.store.list(&self.key(prefix)).await?;
        self.context.transcript.tick();
        let name = |key: &String| key.strip_prefix(&self.prefix).unwrap_or(key).to_owned();
        let names: Vec<_> = keys.iter().map(name).collect();
        self.note(format_args!("    -> {names:?}"));
        Ok(names)
    }
}
