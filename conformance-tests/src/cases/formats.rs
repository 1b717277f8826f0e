//! The bytes of each stored record, spelled out apart from the code that writes them.

use counterstore_core::bounds::MAX_COUNT;
use counterstore_core::{ErrorKind, Expiry, Grant, Meter, Op, Outcome, Refunded, Ticket, Value};

use super::Need::SetClock;
use crate::call::*;
use crate::failure::{Check, same};
use crate::session::{START, Session};

cases! {
    a_window_has_its_golden_bytes: FORMAT, SetClock;
    a_sliding_window_has_its_golden_bytes: FORMAT, SetClock;
    a_gcra_bucket_has_its_golden_bytes: FORMAT, SetClock;
    a_quota_has_its_golden_bytes_at_each_stage: FORMAT, SetClock;
    a_refund_marker_has_its_golden_bytes: FORMAT;
    an_id_has_its_golden_bytes: FORMAT;
    meters_from_another_store_carry_on: FORMAT;
    a_meter_ends_when_its_own_bytes_say: FORMAT;
    meters_restored_from_far_ahead_count_as_absent: CLOCK_STEP;
    damaged_and_newer_meters_are_errors: DAMAGED;
    damaged_and_newer_ids_are_errors: DAMAGED;
}

const GENERATION: u64 = 0xF6E5_D4C3_B2A1;

const WINDOW: u8 = 0x11;
const SLIDING: u8 = 0x12;
const GCRA: u8 = 0x13;
const QUOTA: u8 = 0x14;

const PERIOD_MS: u64 = HOUR_MS as u64;
const HOURLY_SLIDING: Meter = Meter::Sliding {
    limit: 10,
    period_ms: PERIOD_MS,
};
const HOURLY_GCRA: Meter = Meter::Gcra {
    amount: 1,
    period_ms: PERIOD_MS,
    burst: 10,
};

fn hex(text: &str) -> Value {
    let digits: Vec<_> = text
        .chars()
        .filter_map(|digit| digit.to_digit(16))
        .collect();
    Value::Bytes(
        digits
            .chunks(2)
            .map(|pair| (pair[0] * 16 + pair[1]) as u8)
            .collect(),
    )
}

fn little_endian(numbers: &[i64]) -> impl Iterator<Item = u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes())
}

/// A meter of [`GENERATION`], whose first number is its end.
fn meter_bytes(kind: u8, numbers: &[i64]) -> Vec<u8> {
    let header = [0xFC, kind, 0xA1, 0xB2, 0xC3, 0xD4, 0xE5, 0xF6];
    header.into_iter().chain(little_endian(numbers)).collect()
}

async fn plant(t: &Session, key: &str, value: &[u8]) -> Check {
    t.apply(restore(key, &record(bytes(value), None), true))
        .await
        .map(drop)
}

async fn expect_stored(t: &Session, golden: &str, end: i64) -> Check {
    same(t.read("m").await?, record(hex(golden), START + end))
}

async fn a_window_has_its_golden_bytes(t: Session) -> Check {
    let calendar = Meter::Calendar {
        limit: MAX_COUNT,
        start: START,
        end: START + HOUR_MS,
    };
    for meter in [calendar, hourly(MAX_COUNT)] {
        t.apply([delete("m"), charge("m", meter, MAX_COUNT - 1, GENERATION)])
            .await?;
        expect_stored(
            &t,
            "fc11 a1b2c3d4e5f6 805a49e5b8010000 feffffffffff1f00",
            HOUR_MS,
        )
        .await?;
    }
    Ok(())
}

async fn a_sliding_window_has_its_golden_bytes(t: Session) -> Check {
    let meter = Meter::Sliding {
        limit: 1000,
        period_ms: 1000,
    };
    t.apply(charge("m", meter, 300, GENERATION)).await?;
    t.go_to(START + 1250).await?;
    t.apply(charge("m", meter, 7, 2)).await?;
    let golden = "fc12 a1b2c3d4e5f6 b87712e5b8010000 0700000000000000 2c01000000000000";
    expect_stored(&t, golden, 3000).await
}

async fn a_gcra_bucket_has_its_golden_bytes(t: Session) -> Check {
    let meter = Meter::Gcra {
        amount: 3,
        period_ms: 1000,
        burst: 10,
    };
    t.apply(charge("m", meter, 5, GENERATION)).await?;
    t.go_to(START + 100).await?;
    t.apply(charge("m", meter, 1, 2)).await?;
    // At 100 ms it holds 5 and 700 thousandths, which take 1,900 ms to drain.
    let golden = "fc13 a1b2c3d4e5f6 d07312e5b8010000 646c12e5b8010000 \
                  0500000000000000 bc02000000000000";
    expect_stored(&t, golden, 2000).await
}

async fn a_quota_has_its_golden_bytes_at_each_stage(t: Session) -> Check {
    let lease = |nonce| grant("m", Grant::Lease { nonce });
    t.apply([lease(GENERATION), lease(2)]).await?;
    let leased = "fc14 a1b2c3d4e5f6 c0931be5b8010000 0000000000000000 \
                  0000000000000000 0000000000000000 a1b2c3d4e5f60000 0200000000000000";
    expect_stored(&t, leased, 600_000).await?;

    let load = Grant::Load {
        lease: GENERATION,
        granted: 500,
        used: 30,
        until: START + HOUR_MS,
    };
    t.apply([grant("m", load), charge("m", Meter::Quota, 4, 3)])
        .await?;
    let loaded = "fc14 a1b2c3d4e5f6 805a49e5b8010000 0100000000000000 \
                  f401000000000000 2200000000000000 0000000000000000 0000000000000000";
    expect_stored(&t, loaded, HOUR_MS).await?;

    t.apply([grant("m", Grant::Invalidate), lease(9)]).await?;
    let invalidated = "fc14 a1b2c3d4e5f6 805a49e5b8010000 0200000000000000 \
                  0000000000000000 2200000000000000 0900000000000000 0100000000000000";
    expect_stored(&t, invalidated, HOUR_MS).await
}

async fn a_refund_marker_has_its_golden_bytes(t: Session) -> Check {
    let ticket = t.admit(charge("m", hourly(1), 1, 1), 0).await?;
    t.apply(refund("m", hourly(1), ticket, (1, 0), "marker"))
        .await?;
    t.expect_value("marker", hex("fc16")).await?;
    t.expect_deadline("marker", ticket.anchor).await
}

/// An id's header and fingerprint, for operations given as (code, amount, key, field, value).
fn id_prefix(t: &Session, ops: &[(u8, i64, &str, &str, &str)]) -> Vec<u8> {
    let mut hasher = blake3::Hasher::new();
    for &(code, amount, key, field, value) in ops {
        hasher.update(&[code]).update(&amount.to_le_bytes());
        for part in [&t.key(key), field, value] {
            hasher
                .update(&(part.len() as u64).to_le_bytes())
                .update(part.as_bytes());
        }
    }
    [&[0xFC, 0x15], &hasher.finalize().as_bytes()[..16]].concat()
}

async fn an_id_has_its_golden_bytes(t: Session) -> Check {
    let end = t.now().await? + HOUR_MS;
    let calendar = Meter::Calendar {
        limit: 9,
        start: end - 2 * HOUR_MS,
        end,
    };
    let steps: [(Op<'_>, _, u8, &[i64]); 10] = [
        (
            incr("a", -5, Expiry::Never),
            (1, -5, "a", "", ""),
            1,
            &[-5, 0],
        ),
        (
            incr("b", 8, Expiry::At(end)),
            (1, 8, "b", "", ""),
            1,
            &[8, end],
        ),
        (set_nx("c", b"v", HOUR), (2, 0, "c", "", "v"), 2, &[]),
        (
            hash_incr("d", "f", -MAX, HOUR),
            (3, -MAX, "d", "f", ""),
            4,
            &[-MAX],
        ),
        (
            hash_put("d", "g", b"v", HOUR),
            (4, 0, "d", "g", "v"),
            5,
            &[],
        ),
        (
            hash_put("d", "g", b"w", HOUR),
            (4, 0, "d", "g", "w"),
            6,
            &[],
        ),
        (decrement("b", 3), (5, 3, "b", "", ""), 7, &[5]),
        (delete("c"), (6, 0, "c", "", ""), 10, &[]),
        (delete("c"), (6, 0, "c", "", ""), 11, &[]),
        (
            charge("m", calendar, 2, 77),
            (7, 2, "m", "", ""),
            15,
            &[9, 7, end, 77, end, 77],
        ),
    ];
    t.apply(Call::of(steps.map(|step| step.0)).with_id("id", PERIOD_MS))
        .await?;
    let mut golden = id_prefix(&t, &steps.map(|step| step.1));
    for (.., code, numbers) in steps {
        golden.push(code);
        golden.extend(little_endian(numbers));
    }
    t.expect_value("id", bytes(golden)).await
}

/// One meter of each kind that starts at `start` and has used 4 of 10.
fn foreign_meters(start: i64) -> [(Meter, Vec<u8>); 4] {
    [
        (hourly(10), meter_bytes(WINDOW, &[start + HOUR_MS, 4])),
        (
            HOURLY_SLIDING,
            meter_bytes(SLIDING, &[start + 2 * HOUR_MS, 4, 0]),
        ),
        (
            HOURLY_GCRA,
            meter_bytes(GCRA, &[start + 4 * HOUR_MS, start, 4, 0]),
        ),
        (
            Meter::Quota,
            meter_bytes(QUOTA, &[start + HOUR_MS, 1, 10, 4, 0, 0]),
        ),
    ]
}

async fn meters_from_another_store_carry_on(t: Session) -> Check {
    let now = t.now().await?;
    for ((meter, value), anchor) in
        foreign_meters(now)
            .into_iter()
            .zip([now + HOUR_MS, now, now, now + HOUR_MS])
    {
        let t = t.afresh();
        plant(&t, "m", &value).await?;
        same(
            t.admit(charge("m", meter, 1, 1), 5).await?.generation,
            GENERATION,
        )?;
        let ticket = Ticket {
            generation: GENERATION,
            anchor,
            serial: GENERATION,
        };
        t.expect(
            refund("m", meter, ticket, (4, 1), "marker"),
            Outcome::Refunded(Refunded::Applied),
        )
        .await?;
        t.admit(charge("m", meter, 0, 2), 8).await?;
    }
    Ok(())
}

async fn a_meter_ends_when_its_own_bytes_say(t: Session) -> Check {
    plant(&t, "m", &meter_bytes(WINDOW, &[t.now().await?, 4])).await?;
    same(
        t.admit(charge("m", hourly(10), 1, 5), 9).await?.generation,
        5,
    )
}

async fn meters_restored_from_far_ahead_count_as_absent(t: Session) -> Check {
    let now = t.now().await?;
    for (ahead, remaining) in [(HOUR_MS, 5), (2 * HOUR_MS, 9)] {
        for (meter, value) in &foreign_meters(now + ahead)[..3] {
            plant(&t, "m", value).await?;
            t.admit(charge("m", *meter, 1, 1), remaining).await?;
        }
    }
    Ok(())
}

fn with_byte(value: &[u8], index: usize, byte: u8) -> Vec<u8> {
    [&value[..index], &[byte], &value[index + 1..]].concat()
}

/// Cut short, too long, without a body, and of versions 2 and 0.
fn spoiled(value: &[u8]) -> Vec<Vec<u8>> {
    vec![
        value[..value.len() - 1].to_vec(),
        [value, &[0; 8]].concat(),
        value[..2].to_vec(),
        with_byte(value, 1, value[1] + 0x10),
        with_byte(value, 1, value[1] - 0x10),
    ]
}

async fn expect_corrupt(t: &Session, value: &[u8], calls: &[Call<'_>]) -> Check {
    plant(t, "bad", value).await?;
    for call in calls {
        t.expect_error(call.clone(), ErrorKind::Corrupt).await?;
    }
    t.expect_value("bad", bytes(value)).await
}

async fn damaged_and_newer_meters_are_errors(t: Session) -> Check {
    let now = t.now().await?;
    let ticket = Ticket {
        generation: GENERATION,
        anchor: now,
        serial: 1,
    };
    for (meter, value) in foreign_meters(now) {
        let mut damaged = spoiled(&value);
        // An end of 2^48 or more, and a last number of 2^53 or more.
        damaged.extend([
            with_byte(&value, 14, 1),
            with_byte(&value, value.len() - 2, 0x20),
        ]);
        let mut calls = vec![
            charge("bad", meter, 1, 1).into(),
            refund("bad", meter, ticket, (1, 0), "marker").into(),
        ];
        match meter {
            Meter::Gcra { .. } => damaged.push(with_byte(&value, 22, 1)),
            Meter::Quota => {
                damaged.push(with_byte(&value, 16, 3));
                calls.push(grant("bad", Grant::Invalidate).into());
            }
            _ => {}
        }
        for value in damaged {
            expect_corrupt(&t.afresh(), &value, &calls).await?;
        }
    }
    Ok(())
}

async fn damaged_and_newer_ids_are_errors(t: Session) -> Check {
    let call = [Call::from(hash_incr("h", "f", 1, HOUR)).with_id("bad", PERIOD_MS)];
    let mut value = id_prefix(&t, &[(3, 1, "h", "f", "")]);
    value.extend([4].into_iter().chain(little_endian(&[41])));
    plant(&t, "bad", &value).await?;
    t.expect_all(call[0].clone(), &[Outcome::FieldCounter(41)])
        .await?;

    let unknown_outcome = with_byte(&value, 18, 99);
    for value in spoiled(&value).into_iter().chain([unknown_outcome]) {
        expect_corrupt(&t, &value, &call).await?;
    }
    t.expect_absent("h").await
}
