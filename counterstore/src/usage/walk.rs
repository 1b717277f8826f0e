//! Finding a policy's subjects among the store's keys.

use counterstore_core::charges::Subject;

use crate::Result;
use crate::bulk::BATCH_OPS;
use crate::policy::Policy;

/// A subject comes again if its keys are far apart in the listing, or the store repeats one.
pub(super) struct Walk<'a> {
    policy: &'a Policy,
    found: Vec<Subject<'static>>,
    cursor: Option<String>,
    is_over: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            found: Vec::new(),
            cursor: None,
            is_over: false,
        }
    }

    pub(super) async fn next_batch(&mut self) -> Result<Option<Vec<Subject<'static>>>> {
        let policy = self.policy;
        let size = BATCH_OPS.div_ceil(policy.meters().len());
        let (prefix, _) = policy.meters()[0].pattern.ends();
        while self.found.len() < size && !self.is_over {
            let page = policy.store.scan(prefix, self.cursor.as_deref()).await?;
            let subjects = page.keys.iter().filter_map(|key| subject_of(policy, key));
            self.found.extend(subjects);
            self.is_over = page.next.is_none();
            self.cursor = page.next;
        }
        let mut batch = self.found.split_off(self.found.len().saturating_sub(size));
        batch.sort_unstable_by(|one, other| one.tag().cmp(other.tag()));
        batch.dedup();
        Ok((!batch.is_empty()).then_some(batch))
    }
}

/// `None` for what else is stored under the name: ids, refunds' markers, and other rates' meters.
fn subject_of(policy: &Policy, key: &str) -> Option<Subject<'static>> {
    let mut meters = policy.meters().iter();
    let tag = meters.find_map(|meter| meter.pattern.tag_in(key.as_bytes()))?;
    Subject::from_tag(str::from_utf8(tag).ok()?)
}
