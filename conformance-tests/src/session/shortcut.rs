//! The ways round `apply`, which a driver may implement apart from it.

use counterstore_core::charges::{
    Answer, ChargeReply, Charges, CheckedMeter, KeyPattern, Subject, SubjectCharge,
};
use counterstore_core::{CounterStore, Op, Outcome, Reply, Result, UnixMillis};

use super::Session;
use crate::call::Call;

impl Session {
    /// Makes the call through `charge`, a named method or the synchronous side if one fits, and
    /// through `apply` if none does. A named method does not tell the time, so its reply carries
    /// `now`.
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
        let _running = self.context.activity.start();
        if let Some(answer) = start_charges(store, &call) {
            return answer.await;
        }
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
            (_, Some(store)) => return store.apply_sync(call.list()?),
            (_, None) => return store.apply(call.list()?).await,
        };
        Ok(Reply {
            now,
            outcomes: vec![outcome].into(),
            replayed: false,
        })
    }
}

/// The pattern and the subject that spell `key`, if there are any.
fn split(key: &str) -> Option<(KeyPattern, Subject<'static>)> {
    let (before, rest) = key.split_once('{')?;
    let (tag, after) = rest.split_once('}')?;
    Some((
        KeyPattern::new(before, after).ok()?,
        Subject::from_tag(tag)?,
    ))
}

/// Starts the call through `charge`. `None` unless it is only charges that can be made that way.
fn start_charges<'s>(
    store: &'s dyn CounterStore,
    call: &Call<'_>,
) -> Option<impl Future<Output = Result<Reply>> + use<'s>> {
    call.list().ok()?;
    let parts = call.ops.iter().map(|op| match op {
        Op::Charge(charge) => Some((split(charge.key)?, charge)),
        _ => None,
    });
    let parts: Vec<_> = parts.collect::<Option<_>>()?;
    let each = parts.iter().map(|((pattern, subject), charge)| {
        let meter = CheckedMeter::new(charge.meter)?;
        let each = SubjectCharge::new(pattern, subject, meter, charge.cost, charge.nonce);
        Ok(each.forced(charge.force))
    });
    let each: Vec<_> = each.collect::<Result<_>>().ok()?;
    let charges = Charges::new(&each).ok()?;
    let charges = call.id.map_or(charges, |id| charges.with_id(id));
    let charges = if call.dry_run {
        charges.dry_run()
    } else {
        charges
    };
    Some(charge_through(store, &charges))
}

/// Hands `charges` to the store. The future gives the reply that the equal list would get.
pub(crate) fn charge_through<'s>(
    store: &'s dyn CounterStore,
    charges: &Charges<'_>,
) -> impl Future<Output = Result<Reply>> + use<'s> {
    let mut reply = ChargeReply::default();
    let answer = store.charge(charges, &mut reply);
    reply_to(answer, reply)
}

async fn reply_to(answer: Answer<'_>, filled_in: ChargeReply) -> Result<Reply> {
    match answer {
        Answer::Now(answered) => answered.map(|()| Reply {
            now: filled_in.now(),
            outcomes: filled_in
                .outcomes()
                .iter()
                .copied()
                .map(Outcome::Charged)
                .collect(),
            replayed: filled_in.is_replay(),
        }),
        Answer::Later(reply) => reply.await,
    }
}
