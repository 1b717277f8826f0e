use counterstore::{Algorithm, Rate, parse_duration};
use counterstore_test_support::backends::{Backend, Trial, on_every_backend, plain_tests};
use proptest::prelude::*;

use crate::support::*;

pub(crate) fn trials() -> Vec<Trial> {
    let mut trials = plain_tests![
        spellings_have_one_normal_form,
        ambiguous_and_malformed_rates_name_the_fix,
        any_text_is_refused_or_survives_printing,
        durations_are_read_as_typed,
    ];
    trials.extend(on_every_backend![a_rate_reads_forwards]);
    trials
}

fn spellings_have_one_normal_form() {
    for (typed, normal) in [
        ("3/day", "3/day"),
        ("  3 PER Day\r\n", "3/day"),
        ("10/s", "10/second"),
        ("100/min", "100/minute"),
        ("10_000 / MONTH", "10000/month"),
        ("100/1m", "100/1m"),
        ("100/60m", "100/1h"),
        ("100 per 1 Hour 30 Minutes", "100/90m"),
        ("500/24h", "500/24h"),
        ("9/30D", "9/30d"),
        ("9/2w", "9/14d"),
        ("1/1.5s", "1/1500ms"),
        ("100/minute SLIDING", "100/1m sliding"),
        ("100/1d sliding", "100/24h sliding"),
        ("10/s Burst 20", "10/1s burst 20"),
        ("0/day", "0/day"),
    ] {
        assert_eq!(typed.parse::<Rate>().unwrap().to_string(), normal);
    }
}

fn ambiguous_and_malformed_rates_name_the_fix() {
    for (typed, hints) in [
        ("3/1d", &["`3/day`", "`3/24h`"][..]),
        ("3/1day", &["`3/day`", "`3/24h`"]),
        ("3/1w", &["`3/week`", "`3/7d`"]),
        ("9/1M", &["`9/month`", "`9/1m`"]),
        ("9/5M", &["ambiguous"]),
        ("9/2months", &["`30d`"]),
        ("9/month sliding", &["`9/30d sliding`", "`9/month`"]),
        ("4000", &["such as `3/day`"]),
        ("10,000/day", &["plain digits"]),
        ("-1/s", &["whole number"]),
        ("3/fortnight", &["needs a period"]),
        ("3/60", &["a number and a unit"]),
        ("100/3,600s", &["comma", "`86400s`"]),
        ("3/0s", &["more than zero"]),
        ("3/99999d", &["longer than"]),
        ("3/s burst 0", &["at least 1"]),
        ("3/s sliding burst 2", &["either"]),
        (&"9".repeat(1 << 20), &["at most 100 bytes"]),
    ] {
        let message = typed.parse::<Rate>().unwrap_err().to_string();
        assert!(hints.iter().all(|hint| message.contains(hint)), "{message}");
    }
}

fn any_text_is_refused_or_survives_printing() {
    let near = "[0-9]{0,17} ?(/|per) ?[0-9.]{0,12}(ms|s|m|M|h|d|w|day|month|é|İ){0,2}( sliding| burst [0-9]{0,17})?";
    for_all(2000, prop_oneof![near, "\\PC{0,30}"], |text| {
        let _ = parse_duration(&text);
        if let Ok(rate) = text.parse::<Rate>() {
            assert_eq!(rate.to_string().parse::<Rate>().unwrap(), rate);
        }
    });
}

fn durations_are_read_as_typed() {
    assert_eq!(parse_duration(" 1D ").unwrap(), DAY);
    assert_eq!(parse_duration("1 hour").unwrap(), HOUR);
    assert_eq!(parse_duration("23 hours, 60 minutes").unwrap(), DAY);
    for refused in ["", "60", "0s", "-5s", "5s ago", "1M", "1y", "86,400s"] {
        assert!(parse_duration(refused).is_err(), "{refused}");
    }
}

async fn a_rate_reads_forwards(backend: Backend) {
    let rate: Rate = "4000 per second".parse().unwrap();
    assert_eq!((rate.amount(), rate.period()), (4000, SECOND));
    assert!(matches!(rate.algorithm(), Algorithm::Calendar(_)));
    assert!("per second 4000".parse::<Rate>().is_err());

    let api = limiter(&backend.store, "api", &["4000 per second"]);
    assert!(allowed(api.call("alice").cost(4000)).await);
    assert_eq!(api.take("alice").await.unwrap().retry_after(), Some(SECOND));
}
