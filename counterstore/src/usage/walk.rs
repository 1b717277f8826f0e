//! Finding a policy's subjects among the store's keys.

use crate::Result;
use crate::bulk::BATCH_OPS;
use crate::policy::Policy;

/// Gives tags, which are subjects as keys spell them. A tag comes again if its keys are far apart in
/// the listing, or the store repeats one.
pub(super) struct Walk<'a> {
    policy: &'a Policy,
    /// What comes before the tag in each of its keys.
    prefix: String,
    found: Vec<String>,
    cursor: Option<String>,
    is_over: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            prefix: format!("{}{{", policy.meters()[0].pattern.before()),
            found: Vec::new(),
            cursor: None,
            is_over: false,
        }
    }

    pub(super) async fn next_batch(&mut self) -> Result<Option<Vec<String>>> {
        let policy = self.policy;
        let size = BATCH_OPS.div_ceil(policy.meters().len());
        while self.found.len() < size && !self.is_over {
            let page = policy.store.scan(&self.prefix, self.cursor.as_deref());
            let page = page.await?;
            let tags = page
                .keys
                .iter()
                .filter_map(|key| tag_in(policy, key.strip_prefix(&self.prefix)?));
            self.found.extend(tags.map(String::from));
            self.is_over = page.next.is_none();
            self.cursor = page.next;
        }
        let mut batch = self.found.split_off(self.found.len().saturating_sub(size));
        batch.sort_unstable();
        batch.dedup();
        Ok((!batch.is_empty()).then_some(batch))
    }
}

/// `None` for what else is stored under the name: ids, refunds' markers, and other rates' meters.
fn tag_in<'a>(policy: &Policy, after_prefix: &'a str) -> Option<&'a str> {
    let (tag, ending) = after_prefix.split_once('}')?;
    let mut meters = policy.meters().iter();
    meters
        .any(|meter| meter.pattern.after() == ending)
        .then_some(tag)
}
