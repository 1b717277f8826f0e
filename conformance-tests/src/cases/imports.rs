//! Meters and ids that arrive as bytes: sound ones, damaged ones and newer ones.

use counterstore_core::{ErrorKind, Grant, Meter, Outcome, Refunded, Ticket};

use super::formats::{GENERATION, PERIOD_MS, id_prefix, little_endian};
use crate::call::*;
use crate::failure::{Check, same};
use crate::session::Session;

cases! {
    meters_from_another_store_carry_on: FORMAT;
    a_meter_ends_when_its_own_bytes_say: FORMAT;
    meters_restored_from_far_ahead_count_as_absent: CLOCK_STEP;
    damaged_and_newer_meters_are_errors: DAMAGED;
    damaged_and_newer_ids_are_errors: DAMAGED;
}

const WINDOW: u8 = 0x11;
const SLIDING: u8 = 0x12;
const GCRA: u8 = 0x13;
const QUOTA: u8 = 0x14;

const HOURLY_SLIDING: Meter = Meter::Sliding {
    limit: 10,
    period_ms: PERIOD_MS,
};
const HOURLY_GCRA: Meter = Meter::Gcra {
    amount: 1,
    period_ms: PERIOD_MS,
    burst: 10,
};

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
