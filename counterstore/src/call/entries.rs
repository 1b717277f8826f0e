//! What an admitted call has to keep of its charges, so that they can be corrected.

use counterstore_core::Charged;
use counterstore_core::driver::ttl_millis;

use super::exchange::Exchange;
use crate::Decision;
use crate::bounds::MAX_INSTANT;
use crate::entry::{End, Entry};

impl Exchange<'_> {
    /// An entry for each meter that `decision`, which is this exchange's, charged.
    #[inline]
    pub(super) fn entries(&self, decision: &Decision) -> Vec<Entry> {
        if let Some(entries) = decision.0.rare().and_then(|rare| rare.entries.as_ref()) {
            return entries.clone();
        }
        let reply = &decision.0.reply;
        let mut entries = Vec::with_capacity(reply.outcomes().len());
        let id_key = self.id.map(|id| id.key(self.parts));
        let id_life = self.id.map_or(0, |id| ttl_millis(id.ttl));
        let first_call = reply.now() - if reply.is_replay() { id_life } else { 0 };
        let (mut outcomes, mut first_limit) = (reply.outcomes().iter(), 0);
        for part in self.parts {
            // A replay may come up to an id's life after the first call, and must still have some left.
            let life = ttl_millis(part.policy.settings.receipt_ttl).max(2 * id_life);
            for (meter, position) in part.meters().iter().zip(first_limit..) {
                // After a failure, a limit has its local share as its rate, or was not charged.
                let limit = &decision.limits()[position];
                let outcome = limit.is_known().then(|| outcomes.next()).flatten();
                if let Some(&Charged::Admitted { ticket, .. }) = outcome
                    && part.cost() > 0
                {
                    entries.push(Entry {
                        key: meter.pattern.key(&part.subject),
                        rate: limit.rate(),
                        calendar: meter.calendar.clone(),
                        ticket,
                        cost: part.cost(),
                        weighted: part.cost.is_some(),
                        id_key: id_key.clone(),
                        part: limit.part(),
                        limit: position,
                        end: Some(End {
                            at: MAX_INSTANT.min(first_call + life),
                            of_all_copies: MAX_INSTANT.min(reply.now() + life),
                        }),
                    });
                }
            }
            first_limit += part.limit_count();
        }
        entries
    }
}
