//! Bad input, and input at the bounds.

use std::collections::BTreeMap;
use std::time::Duration;

use counterstore_core::bounds::{
    MAX_HASH_FIELDS, MAX_KEY_BYTES, MAX_OPS, MAX_TTL, MAX_VALUE_BYTES,
};
use counterstore_core::driver::Fault;
use counterstore_core::{Error, ErrorKind, Expiry, List, Op, Outcome, Result, Value};

use crate::call::*;
use crate::failure::{Check, Failure, ensure, same};
use crate::session::Session;

cases! {
    bad_arguments_give_cores_message: MESSAGE;
    faults_in_stored_data_give_cores_message: MESSAGE;
    the_longest_key_field_and_value_work: BOUNDS;
    the_longest_list_works: BOUNDS;
    the_largest_hash_works_and_cannot_grow: BOUNDS;
    a_hash_of_thousands_of_fields_is_read_whole: READ;
    thousands_of_keys_are_all_kept: NEVER_FORGETS;
    a_listing_of_many_pages_misses_nothing: LISTING;
}

fn same_error<T: std::fmt::Debug>(actual: Result<T>, expected: &Error) -> Check {
    match actual {
        Err(error) => same(
            (error.kind(), error.to_string()),
            (expected.kind(), expected.to_string()),
        ),
        Ok(value) => Err(Failure::mismatch(expected.to_string(), value)),
    }
}

/// A list cannot hold such arguments, so they go through the named methods.
async fn bad_arguments_give_cores_message(t: Session) -> Check {
    let (key, too_long) = (t.key("k"), t.key(&"k".repeat(MAX_KEY_BYTES)));
    let too_late = Expiry::After(MAX_TTL + Duration::from_nanos(1));
    let too_large = vec![0; MAX_VALUE_BYTES + 1];
    let ops = [
        incr("", 1, HOUR),
        incr(&too_long, 1, HOUR),
        incr(&key, i64::MIN, HOUR),
        incr(&key, 1, millis(0)),
        incr(&key, 1, too_late),
        set_nx(&key, b"", Duration::MAX.into()),
        set_nx(&key, b"", Expiry::At(i64::MAX)),
        set_nx(&key, &too_large, HOUR),
        hash_incr(&key, &too_long, 1, HOUR),
        hash_put(&key, "f", &too_large, HOUR),
        decrement(&key, u64::MAX),
        get(""),
        hash_get("", "f"),
        delete(&too_long),
        charge(&key, hourly(u64::MAX), 1, 1),
        charge(&key, hourly(1), u64::MAX, 1),
        charge(&too_long, hourly(1), 1, 1),
        charge("", hourly(1), 1, 1),
    ];
    for op in ops {
        t.note(format_args!("by named method or synchronously: {op:?}"));
        let expected = List::new(&[op])
            .err()
            .ok_or_else(|| Failure::wanted("core to refuse it", op))?;
        same_error(t.shortcut_with_whole_keys(op.into(), 0).await, &expected)?;
    }
    same(t.list("").await?, vec![])
}

async fn faults_in_stored_data_give_cores_message(t: Session) -> Check {
    let with_id = |op: Op<'static>, id| Call::from(op).with_id(id, HOUR_MS as u64);
    let writes = [
        incr("max", MAX, HOUR),
        set_nx("text", b"text", HOUR),
        set_nx("newer", b"\xFC\x21", HOUR),
        hash_put("hash", "f", b"", HOUR),
    ];
    t.apply(Call::of(writes).with_id("id", HOUR_MS as u64))
        .await?;
    let faults = [
        (
            incr("new", 1, Expiry::At(1)).into(),
            Fault::PastExpiry,
            "new",
        ),
        (
            [get("max"), incr("hash", 1, HOUR)].into(),
            Fault::NotAValue,
            "hash",
        ),
        (hash_get("text", "f").into(), Fault::NotAHash, "text"),
        (
            charge("hash", hourly(1), 1, 1).into(),
            Fault::NotThisMeter,
            "hash",
        ),
        (
            charge("text", hourly(1), 1, 1).into(),
            Fault::NotThisMeter,
            "text",
        ),
        (with_id(delete("new"), "hash"), Fault::NotAnId, "hash"),
        (decrement("text", 1).into(), Fault::NotACounter, "text"),
        (incr("max", 1, HOUR).into(), Fault::Overflow, "max"),
        (with_id(delete("new"), "id"), Fault::IdReused, "id"),
        (
            charge("newer", hourly(1), 1, 1).into(),
            Fault::Unreadable,
            "newer",
        ),
    ];
    for (call, fault, key) in faults {
        let (call, expected): (Call<'_>, _) = (call, fault.at(&t.key(key)));
        same_error(t.try_apply(call.clone()).await, &expected)?;
        same_error(t.apply_by_shortcut(call, 0).await, &expected)?;
    }
    Ok(())
}

async fn the_longest_key_field_and_value_work(t: Session) -> Check {
    let name = |last: &str| "k".repeat(MAX_KEY_BYTES - t.key(last).len()) + last;
    let (plain, hashed, field) = (name("1"), name("2"), "f".repeat(MAX_KEY_BYTES));
    let value = b"0123456789abcde\xff".repeat(MAX_VALUE_BYTES / 16);
    t.apply([
        set_nx(&plain, &value, HOUR),
        hash_put(&hashed, &field, &value, HOUR),
    ])
    .await?;
    t.expect_value(&plain, bytes(&value)).await?;
    t.expect(hash_get(&hashed, &field), Outcome::Field(Some(value)))
        .await?;
    same(t.list("").await?, vec![plain, hashed])
}

async fn the_longest_list_works(t: Session) -> Check {
    let names: Vec<_> = (0..MAX_OPS).map(|index| index.to_string()).collect();
    let charges: Vec<_> = names
        .iter()
        .map(|name| charge(name, hourly(1), 1, 1))
        .collect();
    let call = Call::of(charges).with_id("id", HOUR_MS as u64);
    let first = t.apply(call.clone()).await?;
    same(first.refused(), false)?;
    same(t.apply(call).await?.outcomes, first.outcomes)?;
    same(t.list("").await?.len(), MAX_OPS + 1)
}

fn hash_of(fields: usize) -> Value {
    let fields = (0..fields).map(|index| (format!("{index:05}"), b"1".to_vec()));
    Value::Hash(fields.collect::<BTreeMap<_, _>>())
}

async fn the_largest_hash_works_and_cannot_grow(t: Session) -> Check {
    t.apply(restore(
        "h",
        &record(hash_of(MAX_HASH_FIELDS - 1), None),
        false,
    ))
    .await?;
    let (last, extra) = (
        hash_put("h", "last", b"", HOUR),
        hash_incr("h", "extra", 1, HOUR),
    );
    t.expect_error([last, extra], ErrorKind::Overflow).await?;
    t.expect(last, Outcome::FieldAdded(true)).await?;
    same_error(
        t.try_apply(extra).await,
        &Fault::TooManyFields.at(&t.key("h")),
    )?;
    t.expect(hash_incr("h", "99998", 1, HOUR), Outcome::FieldCounter(2))
        .await
        .map(drop)
}

/// More than Lua's `unpack` can pass at once.
async fn a_hash_of_thousands_of_fields_is_read_whole(t: Session) -> Check {
    let whole = record(hash_of(4321), None);
    t.apply(restore("h", &whole, false)).await?;
    same(t.read("h").await?, whole)
}

async fn write_thousands(t: &Session) -> Check<Vec<String>> {
    let names: Vec<_> = (0..2500).map(|index| format!("{index:04}")).collect();
    t.note(format_args!("increment the keys 0000 to 2499"));
    for chunk in names.chunks(125) {
        let writes: Vec<_> = chunk.iter().map(|name| incr(name, 1, HOUR)).collect();
        t.apply_unnoted(Call::of(writes)).await?;
    }
    Ok(names)
}

async fn thousands_of_keys_are_all_kept(t: Session) -> Check {
    t.expect_all_live(&write_thousands(&t).await?).await
}

async fn a_listing_of_many_pages_misses_nothing(t: Session) -> Check {
    let names = write_thousands(&t).await?;
    let listed = t.list("").await?;
    ensure(
        listed == names,
        "the 2,500 keys",
        format!("{} keys", listed.len()),
    )?;
    same(&t.list("1").await?[..], &names[1000..2000])
}
