//! Reading, checking and explaining a rules file.

use std::fs;

use counterstore_http::{By, DuplicateRule, LimitRule, Rules};
use counterstore_test_support::backends::{Trial, plain_tests};

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        each_rule_is_explained_in_words,
        a_file_means_the_same_however_it_was_saved_or_typed,
        a_mistake_names_its_line_and_its_fix,
        rules_in_code_pass_the_same_checks,
        one_request_cannot_match_more_rates_than_a_call_takes,
        a_relative_store_starts_at_the_file,
        a_file_that_cannot_be_read_is_named,
        a_password_is_never_shown,
    ]
}

pub(crate) const SAMPLE: &str = include_str!("rules.toml");

fn explain(text: &str) -> Vec<String> {
    let rules: Rules = text.parse().unwrap();
    rules.explain().iter().map(ToString::to_string).collect()
}

pub(crate) fn complaint(text: &str) -> String {
    text.parse::<Rules>().unwrap_err().message().into()
}

fn each_rule_is_explained_in_words() {
    let expected = [
        "clients: A client's address is the peer's, unless that is in 10.0.0.0/8; then it is the \
         last untrusted one in x-forwarded-for. Each IPv6 /64 is one client.",
        "per-ip: Each combination of client address and route may make 10000 requests each calendar \
         day in Asia/Shanghai, on all routes. More get 429. If the store fails, requests get 503.",
        "card-check: Each user may make 3 requests each calendar day in Asia/Shanghai, on POST /cards \
         and PUT /cards/{id}, counted together. A request that has none is limited by its address. \
         More get 429. A 5xx response is not counted. If the store fails, requests get 503.",
        "api: Each value of the x-api-key header may make 10 requests every 1s in bursts of up to 20, \
         and 100 requests in a sliding window of 1m, on /api/{*rest}. A request that has none is \
         limited by its address. It only observes: more are logged, and let through.",
        "POST /links: Each caller may make 1 identical request in the 5s from the first, on POST /links. \
         More get 409, and a body over 64.0 KiB gets 413. If the store fails, this rule lets requests through.",
    ];
    assert_eq!(explain(SAMPLE), expected);
}

fn a_file_means_the_same_however_it_was_saved_or_typed() {
    let mut typed = SAMPLE.to_owned();
    for (clean, loose) in [
        ("\"ip\"", "' IP '"),
        ("[\"user\"]", "'User'"),
        ("header:x-api-key", "Header: X-API-Key"),
        ("POST /", " post   /"),
        ("3/day", "3 per Day"),
        ("Asia/Shanghai", " asia/shanghai"),
        ("\"64KiB\"", "65_536"),
        ("\"allow\"", "\"Allow\""),
        ("\"per-ip\"", "\" per-ip \""),
    ] {
        assert!(typed.contains(clean));
        typed = typed.replace(clean, loose);
    }
    for variant in [
        typed,
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', " \r\n\r\n"),
    ] {
        assert_eq!(explain(&variant), explain(SAMPLE));
    }
}

fn a_mistake_names_its_line_and_its_fix() {
    for (right, wrong, line, fix) in [
        ("store =", "stor =", 1, "it has store, time_zone"),
        ("sled://", "sqlite://", 1, "this build has memory://"),
        ("./counters", "./counters?sync=no", 1, "it has durability"),
        ("Asia/Shanghai", "Shanghai", 2, "use an IANA name"),
        (
            "time_zone = \"Asia/Shanghai\"",
            "",
            8,
            "time_zone = \"UTC\"",
        ),
        (
            "\"10.0.0.0/8\"",
            "\n'10.0.0.1',\n'10.0.0/8'",
            5,
            "such as 10.0.0.0/8",
        ),
        ("10.0.0.0/8", "0.0.0.0/0", 3, "list your proxies' networks"),
        (
            "trusted_proxies = [\"10.0.0.0/8\"]",
            "client_ip_header = 'X-Real-IP'",
            3,
            "list yours in trusted_proxies",
        ),
        (
            "trusted_proxies = [\"10.0.0.0/8\"]",
            "ipv6_prefix = 0",
            3,
            "from 1 to 128",
        ),
        (
            "trusted_proxies = [\"10.0.0.0/8\"]",
            "headers = 'draft'",
            3,
            "\"x-ratelimit\"",
        ),
        ("name = \"per-ip\"", "", 5, "add a line such as name ="),
        ("per-ip", "", 6, "1 to 128 bytes"),
        ("name =", "name\u{a0}=", 6, "type plain ones"),
        ("\"per-ip\"", "“per-ip”", 6, "type plain ones"),
        ("\"route\"]", "\"path\"]", 7, "\"header:NAME\""),
        ("rate = \"10000/day\"", "", 5, "rate = \"100/minute\""),
        ("\"10000/day\"", "10000", 8, "in quotes"),
        ("\"10000/day\"", "10000/day", 8, "quoted"),
        ("10000/day", "10000/1d", 8, "`10000/day`"),
        ("\"10000/day\"", "['5/60s', '9/1m']", 8, "keep one of them"),
        ("card-check", "Per-IP", 11, "another `name`"),
        ("POST /cards", "POTS /cards", 12, "use GET, HEAD, POST"),
        ("POST /cards", "POST cards", 12, "must look like"),
        ("POST /cards", "POST /cards?x=1", 12, "end it with the path"),
        ("{id}", ":id", 12, "as `{id}`"),
        ("by = [\"user\"]", "", 10, "by = []"),
        (
            "refund_on_5xx = true",
            "refund_on_5xx = 'yes'",
            15,
            "true or false",
        ),
        (
            "refund_on_5xx = true",
            "time_zone = 'UTC'",
            15,
            "move it above the first rule",
        ),
        ("\"/api/{*rest}\"", "[]", 19, "remove the line"),
        ("{*rest}", "*", 19, "`{*rest}`"),
        ("{*rest}", "{*rest}/x", 19, "end it there"),
        ("[[duplicate]]", "[duplicate]", 24, "double brackets"),
        ("1/5s", "0/5s", 26, "at least 1"),
        ("64KiB", "big", 27, "such as \"64KiB\""),
        ("max_body", "by", 27, "it has name, route, rate, max_body"),
        (SAMPLE, "# all gone", 1, "add a [[limit]]"),
    ] {
        let message = complaint(&SAMPLE.replacen(right, wrong, 1));
        assert!(
            message.starts_with(&format!("line {line}: ")) && message.contains(fix),
            "{wrong}: {message}"
        );
    }
}

fn rules_in_code_pass_the_same_checks() {
    let daily = || LimitRule::new("a", [By::Ip]).rate("3/day");
    for (rules, fix) in [
        (Rules::builder().limit(daily()), "time_zone"),
        (
            Rules::builder().limit(daily().route("cards")),
            "must look like",
        ),
        (
            Rules::builder()
                .duplicate(DuplicateRule::new())
                .duplicate(DuplicateRule::new()),
            "another `name`",
        ),
    ] {
        let error = rules.build().unwrap_err();
        assert!(error.message().contains(fix), "{error}");
    }
}

fn one_request_cannot_match_more_rates_than_a_call_takes() {
    let rule = |n| format!("[[limit]]\nname = 'a{n}'\nby = []\nrate = '1/s'\nroute = '/a/{n}'\n");
    let apart: String = (0..200).map(rule).collect();
    assert_eq!(explain(&apart).len(), 201);
    let together = apart.replace("route = ", "route = '/{*rest}' # ");
    assert!(complaint(&together).contains("more than 128 rates"));
}

fn a_relative_store_starts_at_the_file() {
    let directory = tempfile::Builder::new().prefix("100% ").tempdir().unwrap();
    let path = directory.path().join("rules.toml");
    let store = |url| {
        fs::write(&path, SAMPLE.replace("sled://./counters", url)).unwrap();
        Rules::load(&path).unwrap().store().unwrap().to_owned()
    };
    assert_eq!(
        store("sled:///var/lib/counters"),
        "sled:///var/lib/counters"
    );
    assert_eq!(store("memory://"), "memory://");

    let url = store("sled://./counters?durability=periodic");
    counterstore_test_support::backends::block_on(counterstore::open(&url)).unwrap();
    assert!(directory.path().join("counters").is_dir());
}

fn a_file_that_cannot_be_read_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rules.toml");
    let message = || Rules::load(&path).unwrap_err().message().to_owned();
    assert!(message().starts_with(&format!("cannot read {}", path.display())));

    fs::write(&path, b"\n# caf\xe9").unwrap();
    assert!(
        message().ends_with("rules.toml: line 2: this is not UTF-8 text; save the file as UTF-8")
    );

    fs::File::create(&path).unwrap().set_len(1 << 30).unwrap();
    assert!(message().ends_with("at most 1 MiB long"));
}

fn a_password_is_never_shown() {
    let with_store = |url| SAMPLE.replace("\"sled://./counters\"", url);
    let text = with_store("'redis://:hunter2@localhost'");
    let mut shown = vec![
        format!("{:?}", text.parse::<Rules>().unwrap()),
        explain(&text).concat(),
    ];
    for url in [
        "'redis://:hunter2@localhost",
        "redis://:hunter2@localhost",
        "'redis://:hunter2@localhost?x=1'",
        "['redis://:hunter2@localhost']",
    ] {
        shown.push(complaint(&with_store(url)));
    }
    assert!(!shown.concat().contains("hunter2"), "{shown:?}");
}
