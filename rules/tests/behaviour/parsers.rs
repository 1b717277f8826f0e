//! Properties of the parsers of rules and of forwarded headers.

use std::net::Ipv4Addr;

use counterstore_rules::{Connection, Enforcer, Rules};
use counterstore_test_support::backends::{Trial, plain_tests};
use counterstore_test_support::soak;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::rules_file::{SAMPLE, complaint};
use crate::world::still_store;

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        a_damaged_file_is_refused_at_a_line_or_works,
        any_route_is_refused_or_can_be_named_by_an_operator,
        oversized_rules_are_refused,
        nothing_that_a_client_writes_changes_its_address,
        any_forwarded_header_gives_some_address,
        an_oversized_forwarded_header_is_not_read_to_its_end,
    ]
}

pub(crate) fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases: if soak() { 50_000 } else { 400 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let holds = |value| {
        property(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, holds).unwrap();
}

fn text_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..8).prop_map(|pieces| pieces.concat())
}

fn a_damaged_file_is_refused_at_a_line_or_works() {
    let pieces = &[
        "\"",
        "'",
        "[",
        "]",
        "{",
        "}",
        "=",
        "\n",
        "\r",
        "#",
        ".",
        ",",
        "/",
        "*",
        "é",
        "\0",
        "0",
        "9999999999",
        "a",
        " ",
    ];
    let store = still_store();
    check(
        (any::<Index>(), 0..12_usize, text_of(pieces)),
        |(at, length, damage)| {
            let (mut text, at) = (SAMPLE.to_owned(), at.index(SAMPLE.len() - 12));
            text.replace_range(at..at + length, &damage);
            match text.parse::<Rules>() {
                Ok(rules) => {
                    assert!(rules.explain().len() > 1);
                    Enforcer::new(&rules, store.clone()).unwrap();
                }
                Err(error) => assert!(error.message().starts_with("line "), "{error}"),
            }
        },
    );
}

fn any_route_is_refused_or_can_be_named_by_an_operator() {
    let pieces = &[
        "/", "/", "{", "}", "{id}", "{*rest}", "*", "%", "%2F", "|", "é", "a", " ", ":",
    ];
    check(text_of(pieces), |path| {
        let route = format!("GET /{path}");
        let text = format!("[[limit]]\nname = 'a'\nby = 'route'\nrate = '1/s'\nroute = '{route}'");
        match text.parse::<Rules>() {
            Ok(rules) => assert!(rules.subject("a", &[route]).unwrap().starts_with("GET /")),
            Err(error) => assert!(error.message().starts_with("line 5: the route"), "{error}"),
        }
    });
}

fn oversized_rules_are_refused() {
    for (text, cause) in [
        ("#".repeat(2 << 20), "at most 1 MiB"),
        (format!("limit = {}", "[".repeat(100_000)), "not valid TOML"),
        (
            format!("[[duplicate]]\nroute = [{}]", "'/',".repeat(20_000)),
            "at most 10000 rules and routes",
        ),
        (
            format!("[[duplicate]]\nroute = '{}'", "/a".repeat(1000)),
            "at most 512 bytes",
        ),
        (
            format!("[[duplicate]]\nrate = [{}]", "'1/s',".repeat(5000)),
            "from 1 to 128 rates",
        ),
        (
            format!("[[duplicate]]\n{} = 1", "a".repeat(100_000)),
            "has no key",
        ),
    ] {
        let message = complaint(&text);
        assert!(
            message.contains(cause) && message.len() < 500,
            "{message:.500}"
        );
    }
}

fn client(header: &'static str, line: &[u8]) -> String {
    let rules = Rules::builder().trusted_proxies(["10.0.0.0/8"]);
    let rules = rules
        .client_ip_header(header.parse().unwrap())
        .build()
        .unwrap();
    let peer = "10.0.0.1:1".parse().unwrap();
    let request = http::Request::builder()
        .header(header, line)
        .extension(Connection { peer, local: None });
    rules.client(&request.body(()).unwrap()).unwrap()
}

fn forged_header() -> impl Strategy<Value = Vec<u8>> {
    let pieces = &[
        "\"",
        "\\",
        ",",
        ";",
        "for=",
        "10.0.0.2",
        "198.51.100.1",
        "[",
        "]",
        ":",
        "::1",
        " ",
    ];
    prop_oneof![3 => text_of(pieces).prop_map(String::into_bytes), 1 => vec(0x80..=0xff_u8, 0..40)]
}

fn nothing_that_a_client_writes_changes_its_address() {
    check(
        (
            forged_header(),
            11..=255_u8,
            any::<[u8; 3]>(),
            any::<bool>(),
        ),
        |(forged, first, [b, c, d], standard)| {
            let address = Ipv4Addr::new(first, b, c, d);
            let (header, appended) = match standard {
                true => (
                    "forwarded",
                    format!(", for=\"{address}:80\";proto=https, for=10.0.0.2"),
                ),
                false => ("x-forwarded-for", format!(", {address}, 10.0.0.2")),
            };
            assert_eq!(
                client(header, &[&forged, appended.as_bytes()].concat()),
                address.to_string()
            );
        },
    );
}

fn any_forwarded_header_gives_some_address() {
    check(
        (forged_header(), select(&["forwarded", "x-forwarded-for"])),
        |(line, header)| {
            let client = client(header, &line);
            client
                .trim_end_matches("/64")
                .parse::<std::net::IpAddr>()
                .unwrap();
        },
    );
}

fn an_oversized_forwarded_header_is_not_read_to_its_end() {
    for (padding, expected) in [
        (", 10.0.0.2", "10.0.0.2"),
        (",", "10.0.0.1"),
        (" ", "10.0.0.1"),
    ] {
        let line = format!("203.0.113.7{}", padding.repeat(100_000));
        assert_eq!(client("x-forwarded-for", line.as_bytes()), expected);
    }
}
