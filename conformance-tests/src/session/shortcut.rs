//! The ways round `apply`, which a driver may implement apart from it.

use counterstore_core::{Charged, Op, Outcome, Reply, Result, SyncStore, TaggedCharge, UnixMillis};

use super::Session;
use crate::call::Call;

impl Session {
    /// Makes the call through a named method or the synchronous side if one fits, and through
    /// `apply` if none does. A named method does not tell the time, so its reply carries `now`.
    pub(crate) async fn apply_by_shortcut(&self, call: Call<'_>, now: UnixMillis) -> Result<Reply> {
        let keys = self.keys_of(&call);
        self.shortcut_with_whole_keys(call.with_keys(&keys), now)
            .await
    }

    pub(crate) async fn shortcut_with_whole_keys(
        &self,
        call: Call<'_>,
        now: UnixMillis,
    ) -> Result<Reply> {
        let store = &*self.store;
        let alone = call.ops.len() == 1 && call.id.is_none() && !call.dry_run;
        self.context.transcript.tick();
        let outcome = match (alone.then(|| call.ops[0]), store.as_sync()) {
            (Some(Op::Incr { key, by, expiry }), _) => {
                Outcome::Counter(store.incr_with_ttl(key, by, expiry).await?)
            }
            (Some(Op::SetNx { key, value, expiry }), _) => {
                Outcome::Set(store.set_nx_ex(key, value, expiry).await?)
            }
            (
                Some(Op::HashIncr {
                    key,
                    field,
                    by,
                    expiry,
                }),
                _,
            ) => Outcome::FieldCounter(store.hash_incr(key, field, by, expiry).await?),
            (
                Some(Op::HashPut {
                    key,
                    field,
                    value,
                    expiry,
                }),
                _,
            ) => Outcome::FieldAdded(store.hash_put(key, field, value, expiry).await?),
            (Some(Op::Decrement { key, by }), _) => {
                Outcome::Decrement(store.check_and_decrement(key, by).await?)
            }
            (Some(Op::Get { key }), _) => Outcome::Record(store.get(key).await?),
            (Some(Op::HashGet { key, field }), _) => {
                Outcome::Field(store.hash_get(key, field).await?)
            }
            (Some(Op::Delete { key }), _) => Outcome::Deleted(store.delete(key).await?),
            (_, Some(store)) => {
                let by_list = || store.apply_sync(call.list()?);
                return charge_by_pattern(store, &call).map_or_else(by_list, Ok);
            }
            (_, None) => return store.apply(call.list()?).await,
        };
        Ok(Reply {
            now,
            outcomes: vec![outcome].into(),
            replayed: false,
        })
    }
}

/// `None` unless the call is only charges, on keys with a tag, and the store takes them this way.
fn charge_by_pattern(store: &dyn SyncStore, call: &Call<'_>) -> Option<Reply> {
    (call.id.is_none() && !call.dry_run).then_some(())?;
    let split = call.ops.iter().map(|op| {
        let Op::Charge(charge) = op else { return None };
        let (before, rest) = charge.key.split_at(charge.key.find('{')? + 1);
        let (tag, after) = rest.split_at(rest.find('}')?);
        Some((store.pattern(before, after)?, tag, charge))
    });
    let split: Vec<_> = split.collect::<Option<_>>()?;
    let charges = split.iter().map(|(pattern, tag, charge)| TaggedCharge {
        pattern,
        tag,
        meter: charge.meter,
        cost: charge.cost,
        nonce: charge.nonce,
    });
    let mut outcomes = vec![Charged::Unloaded; split.len()];
    Some(Reply {
        now: store.charge_sync(&charges.collect::<Vec<_>>(), &mut outcomes)?,
        outcomes: outcomes.into_iter().map(Outcome::Charged).collect(),
        replayed: false,
    })
}
