//! One call made through `charge` and through `apply`, and whether the two agree.

use std::time::Duration;

use counterstore_core::charges::{Charges, CheckedMeter, KeyPattern, Subject, SubjectCharge};
use counterstore_core::{Charge, ErrorKind, Meter, Op, OperationId, Outcome, Reply, Result};

use crate::call::{Call, HOUR_MS, get};
use crate::difference::{quoted, same_record};
use crate::failure::{Check, same};
use crate::session::{Session, charge_through};

/// One charge, on the key `before{subject}after`.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    before: String,
    subject: String,
    after: String,
    pub(crate) meter: Meter,
    cost: u64,
}

impl Part {
    pub(crate) fn new(subject: &str, meter: Meter, cost: u64) -> Self {
        Self {
            before: "m:".into(),
            subject: subject.into(),
            after: String::new(),
            meter,
            cost,
        }
    }

    pub(crate) fn around(self, before: &str, after: &str) -> Self {
        Self {
            before: before.into(),
            after: after.into(),
            ..self
        }
    }

    pub(crate) fn name(&self) -> String {
        format!(
            "{}{{{}}}{}",
            self.before,
            Subject::new(&self.subject).tag(),
            self.after
        )
    }
}

/// A call that can be made either way.
#[derive(Clone, Default)]
pub(crate) struct Request {
    pub(crate) parts: Vec<Part>,
    /// The first charge's. Each further one takes the next.
    nonce: u64,
    pub(crate) id: Option<String>,
    dry_run: bool,
    force: bool,
}

impl Request {
    pub(crate) fn of(parts: impl IntoIterator<Item = Part>) -> Self {
        Self {
            parts: parts.into_iter().collect(),
            ..Self::default()
        }
    }

    /// The id shares the first subject's tag.
    pub(crate) fn with_id(self, id: &str) -> Self {
        let id = Some(self.parts[0].clone().around("id:", id).name());
        Self { id, ..self }
    }

    pub(crate) fn dry_run(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }

    pub(crate) fn forced(self) -> Self {
        Self {
            force: true,
            ..self
        }
    }

    fn names(&self) -> Vec<String> {
        self.parts.iter().map(Part::name).collect()
    }

    fn as_list<'a>(&'a self, names: &'a [String]) -> Call<'a> {
        let ops = self.parts.iter().zip(names).zip(self.nonce..);
        let ops = ops.map(|((part, name), nonce)| {
            Op::Charge(Charge {
                key: name,
                meter: part.meter,
                cost: part.cost,
                nonce,
                force: self.force,
            })
        });
        let call = Call {
            dry_run: self.dry_run,
            ..Call::of(ops.collect::<Vec<_>>())
        };
        match &self.id {
            Some(id) => call.with_id(id, HOUR_MS as u64),
            None => call,
        }
    }

    pub(crate) async fn by_apply(&self, t: &Session) -> Result<Reply> {
        t.apply_unnoted(self.as_list(&self.names())).await
    }

    pub(crate) async fn by_charge(&self, t: &Session) -> Result<Reply> {
        let spell = |part: &Part| {
            Ok((
                KeyPattern::new(&t.key(&part.before), &part.after)?,
                Subject::new(part.subject.clone()),
            ))
        };
        let keys: Vec<_> = self.parts.iter().map(spell).collect::<Result<_>>()?;
        let each = self.parts.iter().zip(&keys).zip(self.nonce..);
        let each = each.map(|((part, (pattern, subject)), nonce)| {
            let meter = CheckedMeter::new(part.meter)?;
            Ok(SubjectCharge::new(pattern, subject, meter, part.cost, nonce).forced(self.force))
        });
        let each: Vec<_> = each.collect::<Result<_>>()?;
        let (mut charges, id) = (Charges::new(&each)?, self.id.as_ref().map(|id| t.key(id)));
        if let Some(key) = &id {
            let ttl = Duration::from_millis(HOUR_MS as u64);
            charges = charges.with_id(OperationId { key, ttl });
        }
        if self.dry_run {
            charges = charges.dry_run();
        }
        t.watched(async { charge_through(&*t.store, &charges).await })
            .await
    }
}

/// Two sets of keys in one store: one is charged through `charge`, and the other through `apply`.
#[derive(Clone)]
pub(crate) struct Twins {
    pub(crate) charged: Session,
    pub(crate) applied: Session,
    pub(crate) nonce: u64,
}

impl Twins {
    pub(crate) fn new(t: &Session) -> Self {
        Self {
            charged: t.untagged(),
            applied: t.untagged(),
            nonce: 1,
        }
    }

    pub(crate) async fn apply(&self, op: Op<'_>) -> Check {
        self.charged.apply(op).await?;
        Ok(self.applied.apply_unnoted(op).await.map(drop)?)
    }

    /// Makes the call both ways, and compares the answers and what each key then holds.
    pub(crate) async fn compare(&mut self, request: Request) -> Check {
        let request = Request {
            nonce: self.nonce,
            ..request
        };
        self.nonce += request.parts.len() as u64;
        let names = request.names();
        self.charged.note(format_args!(
            "through `charge`: {:?}",
            request.as_list(&names)
        ));
        let actual = request.by_charge(&self.charged).await;
        self.charged.note_result(&actual);
        let expected = request.by_apply(&self.applied).await;
        let spans_slots = matches!(&expected, Err(error) if error.kind() == ErrorKind::CrossSlot);
        same(
            answer(&self.charged, actual),
            answer(&self.applied, expected),
        )
        .map_err(|failure| {
            failure.about(format_args!(
                "the answer of `charge` on {}, against that of `apply`",
                quoted(&names[0])
            ))
        })?;
        if spans_slots {
            return Ok(());
        }
        self.compare_stored(&names).await
    }

    async fn compare_stored(&self, names: &[String]) -> Check {
        let reads = Call::of(Vec::from_iter(names.iter().map(|name| get(name))));
        let actual = self.charged.apply_unnoted(reads.clone()).await?.outcomes;
        let expected = self.applied.apply_unnoted(reads).await?.outcomes;
        for (name, found) in names.iter().zip(actual.iter().zip(&expected)) {
            let compared = match found {
                (Outcome::Record(Some(actual)), Outcome::Record(Some(expected))) => {
                    same_record(actual, expected)
                }
                (actual, expected) => same(actual, expected),
            };
            let what = || {
                format!(
                    "what `charge` left at {}, against what `apply` left",
                    quoted(name)
                )
            };
            compared.map_err(|failure| failure.about(what()))?;
        }
        Ok(())
    }

    pub(crate) async fn compare_listings(&self) -> Check {
        self.charged
            .expect_listed("", &self.applied.list("").await?)
            .await
    }
}

/// A result without what differs between twins: their prefixes, and a real time.
fn answer(t: &Session, result: Result<Reply>) -> std::result::Result<Reply, (ErrorKind, String)> {
    match result {
        Ok(reply) if t.is_real_time() => Ok(Reply { now: 0, ..reply }),
        Ok(reply) => Ok(reply),
        Err(error) => Err((error.kind(), error.to_string().replace(&t.key(""), ""))),
    }
}
