//! Properties of the meters' arithmetic, on one key and with no store around it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::gauge::mul_add_div;
use super::{charge_late, charged, correct, describe, grant, renew};
use crate::bounds::{MAX_COUNT, MAX_TTL_MS, NEVER};
use crate::{Charge, Charged, Grant, Meter, Refund, Renewed, Ticket, UnixMillis};

const START: UnixMillis = 1_800_000_000_000;

/// One key, and a clock.
#[derive(Clone)]
struct Key {
    meter: Meter,
    value: Option<Vec<u8>>,
    now: UnixMillis,
    nonce: u64,
}

impl Key {
    fn new(meter: Meter) -> Self {
        Self {
            meter,
            value: None,
            now: START,
            nonce: 0,
        }
    }

    fn request(&self, cost: u64) -> Charge<'static> {
        Charge {
            key: "m",
            meter: self.meter,
            cost,
            nonce: self.nonce,
            force: false,
        }
    }

    fn settlement(&self, ticket: Ticket, cost: u64, actual: u64) -> Refund<'static> {
        Refund {
            key: "m",
            meter: self.meter,
            ticket,
            cost,
            actual,
            nonce: 1 << 40,
            quota_end: NEVER,
            marker: None,
            frees: None,
        }
    }

    fn charge(&mut self, cost: u64) -> Charged {
        self.nonce += 1;
        let (charged, write) =
            charged(&self.request(cost), self.now, self.value.as_deref()).unwrap();
        if let Some(write) = write {
            self.value = Some(write.value().into());
        }
        charged
    }

    fn admit(&mut self, cost: u64) -> Option<Ticket> {
        match self.charge(cost) {
            Charged::Admitted { ticket, .. } => Some(ticket),
            _ => None,
        }
    }

    fn fits_at(&self, cost: u64, now: UnixMillis) -> bool {
        Self {
            now,
            ..self.clone()
        }
        .charge(cost)
        .is_admitted()
    }

    fn refund(&mut self, ticket: Ticket, cost: u64) {
        let refund = self.settlement(ticket, cost, 0);
        if let Some(correction) = correct(&refund, self.now, self.value.as_deref()).unwrap() {
            self.value = correction.write.map(|write| write.value().into());
        }
    }

    fn renew(&mut self, ticket: Ticket, lease_ms: u64) -> Renewed {
        let (renewed, write) = renew(&ticket, lease_ms, self.now, self.value.as_deref()).unwrap();
        if let Some(write) = write {
            self.value = Some(write.value().into());
        }
        renewed
    }
}

/// One of each kind that needs neither a window nor a load.
fn meters(limit: u64, period_ms: u64) -> [Meter; 6] {
    [
        Meter::FirstHit { limit, period_ms },
        Meter::Sliding { limit, period_ms },
        Meter::Gcra {
            amount: limit.div_ceil(3),
            period_ms,
            burst: limit,
        },
        Meter::Rolling { limit, period_ms },
        Meter::Lockout {
            limit,
            period_ms,
            lock_ms: period_ms.div_ceil(2),
            max_lock_ms: MAX_TTL_MS.min(8 * period_ms),
        },
        Meter::InFlight {
            limit,
            lease_ms: period_ms,
        },
    ]
}

/// From 1 to `most`, with small numbers as likely as large ones.
fn any_size(most: u64) -> impl Strategy<Value = u64> {
    (1..=most, 0..=most.ilog2()).prop_map(|(number, shift)| (number >> shift).max(1))
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_product_is_divided_exactly(
        a in any_size(MAX_COUNT),
        b in any_size(MAX_COUNT),
        c in any_size(MAX_COUNT),
        divisor in any_size(MAX_COUNT),
    ) {
        let (quotient, remainder) = mul_add_div(a, b, c, divisor);
        let dividend = u128::from(a) * u128::from(b) + u128::from(c);
        let undone = u128::from(quotient) * u128::from(divisor) + u128::from(remainder);
        prop_assert!(remainder < divisor);
        prop_assert!(undone == dividend || quotient == u64::MAX && undone < dividend);
    }

    #[test]
    fn a_cost_is_denied_until_its_time_to_retry_and_admitted_at_it(
        limit in any_size(MAX_COUNT),
        period_ms in any_size(1 << 35),
        steps in vec((0..600u64, 1..=1000u64), 1..20),
    ) {
        for meter in meters(limit, period_ms) {
            let mut key = Key::new(meter);
            for &(wait, share) in &steps {
                key.now += (period_ms * wait / 1000).cast_signed();
                let cost = (limit * share).div_ceil(1000);
                if let Charged::Denied { retry_at, .. } = key.charge(cost) {
                    let retry_at = retry_at.unwrap();
                    prop_assert!(!key.fits_at(cost, retry_at - 1), "{meter:?}");
                    prop_assert!(key.fits_at(cost, retry_at), "{meter:?}");
                }
            }
        }
    }

    #[test]
    fn a_refund_at_once_undoes_its_charge(
        limit in any_size(MAX_COUNT),
        period_ms in any_size(1 << 35),
        shares in (0..500u64, 1..=500u64),
    ) {
        let [first, second] = [shares.0, shares.1].map(|share| limit * share / 1000);
        for meter in meters(limit, period_ms) {
            let mut key = Key::new(meter);
            key.admit(first).unwrap();
            let ticket = key.admit(second).unwrap();
            key.refund(ticket, second);
            prop_assert!(key.fits_at(limit - first, START), "{meter:?}");
            prop_assert!(!key.fits_at(limit - first + 1, START), "{meter:?}");
        }
    }

    #[test]
    fn holders_with_a_live_lease_never_exceed_the_limit(
        limit in 1..12u64,
        steps in vec((0..3u8, 0..40i64, 1..4u64, select(&[30, 100, 250][..]), any::<Index>()), 1..80),
    ) {
        let mut key = Key::new(Meter::InFlight { limit, lease_ms: 1 });
        // What each caller believes: its ticket, its cost, and until when it holds its place.
        let mut callers: Vec<(Ticket, u64, UnixMillis)> = Vec::new();
        for (action, wait, cost, lease_ms, who) in steps {
            key.now += wait;
            key.meter = Meter::InFlight { limit, lease_ms };
            let lease_end = key.now + lease_ms.cast_signed();
            if action == 0 || callers.is_empty() {
                callers.extend(key.admit(cost).map(|ticket| (ticket, cost, lease_end)));
            } else if let (1, (ticket, cost, until)) = (action, who.get_mut(&mut callers)) {
                key.refund(*ticket, *cost);
                *until = 0;
            } else {
                let (ticket, _, until) = who.get_mut(&mut callers);
                let is_held = key.renew(*ticket, lease_ms) == Renewed::Until(lease_end);
                prop_assert_eq!(is_held, key.now < *until);
                *until = if is_held { lease_end } else { 0 };
            }
            let live = callers.iter().filter(|(.., until)| key.now < *until);
            let held: u64 = live.map(|(_, cost, _)| cost).sum();
            prop_assert!(held <= limit);
            prop_assert!(key.fits_at(limit - held, key.now));
        }
    }

    #[test]
    fn a_damaged_meter_never_causes_a_panic(
        damage in vec((any::<Index>(), select(&[0, 1, 0x1F, 0x7F, 0xFF][..])), 1..6),
        cost in any_size(MAX_COUNT),
        wait in 0..1500i64,
    ) {
        for meter in meters(9, 1000) {
            let mut key = Key::new(meter);
            let ticket = key.admit(2).unwrap();
            key.now += 400;
            key.admit(3).unwrap();
            let mut value = key.value.clone().unwrap();
            for (place, byte) in &damage {
                *place.get_mut(&mut value[2..]) = *byte;
            }
            let (now, stored) = (key.now + wait, Some(&value[..]));
            // Each may answer or fail. Only a panic fails the test.
            for force in [false, true] {
                let _ = charged(&Charge { force, ..key.request(cost % 12) }, now, stored);
            }
            for actual in [0, cost] {
                let refund = key.settlement(ticket, 2, actual);
                let _ = (correct(&refund, now, stored), charge_late(&refund, now, stored));
            }
            let _ = (renew(&ticket, 1000, now, stored), describe(&value, now));
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn no_period_holds_more_than_a_rolling_limit(
        limit in select(&[1, 5, 256, 700, 5000][..]),
        period in select(&[1, 255, 1000, 2560, 5000i64][..]),
        steps in vec((0..8i64, 1..4u64), 1..1500),
    ) {
        let mut key = Key::new(Meter::Rolling { limit, period_ms: period.cast_unsigned() });
        let mut admitted: Vec<(UnixMillis, u64)> = Vec::new();
        let used_since = |admitted: &[(UnixMillis, u64)], start| -> u64 {
            let recent = admitted.iter().rev().take_while(|(at, _)| *at > start);
            recent.map(|(_, cost)| cost).sum()
        };
        // A limit of 256 cannot hold more charges than the log keeps exactly.
        let lateness = if limit <= 256 { 0 } else { period / 256 };
        for (wait, cost) in steps {
            key.now += wait;
            if key.admit(cost).is_some() {
                admitted.push((key.now, cost));
                prop_assert!(used_since(&admitted, key.now - period) <= limit);
            } else {
                prop_assert!(used_since(&admitted, key.now - period - lateness) + cost > limit);
            }
        }
    }
}

#[test]
fn a_rolling_meter_stays_small_under_any_traffic() {
    for period in [511, 767, 2560] {
        let mut key = Key::new(Meter::Rolling {
            limit: MAX_COUNT,
            period_ms: period,
        });
        let mut largest = 0;
        for _ in 0..3 * period {
            key.now += 1;
            key.admit(1).unwrap();
            largest = largest.max(key.value.as_ref().unwrap().len());
        }
        assert!((3600..=7220).contains(&largest), "{largest} bytes");
    }
}

#[test]
fn a_lock_stops_doubling_at_its_cap_however_often_it_is_earned() {
    let mut key = Key::new(Meter::Lockout {
        limit: 1,
        period_ms: 1,
        lock_ms: 1,
        max_lock_ms: MAX_TTL_MS,
    });
    for earlier_locks in 0..70 {
        let length = key.admit(1).unwrap().anchor - key.now;
        assert_eq!(
            length as u128,
            u128::from(MAX_TTL_MS).min(1 << earlier_locks)
        );
        key.now += length;
    }
}

#[test]
fn each_meter_describes_itself() {
    let expected = [
        ("window", 1000, None, None),
        ("sliding", 2000, None, None),
        ("gcra", 3000, None, None),
        ("rolling", 1000, None, None),
        ("lockout", 1000, Some(START + 1000), None),
        ("in_flight", 1000, None, Some(2)),
    ];
    for (meter, (kind, end, locked_until, holders)) in meters(3, 1000).into_iter().zip(expected) {
        let mut key = Key::new(meter);
        key.admit(1).and(key.admit(2)).unwrap();
        let value = key.value.unwrap();
        let found = describe(&value, START).unwrap();
        assert_eq!(
            (found.kind, found.used, found.end),
            (kind, Some(3), Some(START + end))
        );
        assert_eq!((found.locked_until, found.holders), (locked_until, holders));
        assert_eq!(describe(&value[..value.len() - 1], START), None);
        assert_eq!(describe(&value, START + 10_000), None);
    }
}

#[test]
fn a_wallet_describes_its_allowance_and_no_end() {
    let load = Grant::Load {
        lease: 1,
        granted: 50,
        used: 20,
        until: NEVER,
        not_before: 0,
    };
    let mut value = None;
    for step in [Grant::Lease { nonce: 1 }, load] {
        if let (_, super::QuotaWrite::Store(write)) = grant(step, START, value.as_deref()).unwrap()
        {
            value = Some(write.value().to_vec());
        }
    }
    let found = describe(&value.unwrap(), START).unwrap();
    assert_eq!(
        (found.kind, found.used, found.granted, found.end),
        ("quota", Some(20), Some(50), None)
    );
}
