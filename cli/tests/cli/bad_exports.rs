//! Exports that were damaged, edited or saved by another program.

use std::io::{self, Read};

use counterstore::ErrorKind;
use counterstore::transfer::{Import, ImportError, Imported};
use counterstore_test_support::backends::{Trial, plain_tests};
use counterstore_test_support::soak;
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::first_format::EXPORT;
use crate::transfer::{HEADER, contents, counters, memory};

pub(crate) fn trials() -> Vec<Trial> {
    plain_tests![
        a_bad_line_is_named_and_stops_the_import_there,
        an_export_cut_anywhere_is_noticed,
        a_lost_line_is_noticed,
        another_version_or_file_is_refused,
        line_endings_marks_and_joined_exports_do_no_harm,
        an_endless_line_is_refused,
        no_damage_makes_an_import_panic_or_miscount,
    ]
}

/// Imports into an empty store, which must then hold as many keys as were reported.
fn import(input: impl Read) -> Result<Imported, ImportError> {
    let store = memory();
    let result = Import::new(store.clone())
        .read_from(input)
        .now_or_never()
        .unwrap();
    let imported = result.as_ref().unwrap_or_else(|stop| &stop.imported);
    assert_eq!(
        imported.stored,
        contents(&store).now_or_never().unwrap().len() as u64
    );
    result
}

#[track_caller]
fn refused(input: impl Read, cause: &str) -> ImportError {
    let stop = import(input).unwrap_err();
    assert_eq!(stop.cause.kind(), ErrorKind::InvalidInput);
    assert!(
        stop.to_string().contains(cause) && stop.to_string().len() < 300,
        "{stop}"
    );
    stop
}

fn a_bad_line_is_named_and_stops_the_import_there() {
    let long = "k".repeat(2000);
    for (line, cause) in [
        ("not json", "column"),
        (r#"{"key":"k","value":"1"}"#, "expires_at_ms"),
        (r#"{"key":"k","value":"1","expires_at_ms":-1}"#, "1970"),
        (
            r#"{"key":"k","value":"1","expires_at_ms":null,"ttl":5}"#,
            "ttl",
        ),
        (
            r#"{"key":"k","value":1,"expires_at_ms":null}"#,
            "must be a string",
        ),
        (
            r#"{"key":"k","value":{"base64":"?"},"expires_at_ms":null}"#,
            "not base64",
        ),
        (r#"{"key":"k","expires_at_ms":null}"#, "either"),
        (
            r#"{"key":"k","value":"","fields":{"a":""},"expires_at_ms":null}"#,
            "either",
        ),
        (
            r#"{"key":"k","fields":{},"expires_at_ms":null}"#,
            "number of fields",
        ),
        (
            &format!(r#"{{"key":"{long}","value":"","expires_at_ms":null}}"#),
            "1024",
        ),
        (&format!(r#"{{"{long}":1}}"#), "unknown field"),
        (r#"{"records":2,}"#, "trailing comma"),
        (HEADER, "cut short"),
    ] {
        let whole = counters(4);
        let mut lines: Vec<_> = whole.lines().collect();
        lines[3] = line;
        let stop = refused(lines.join("\n").as_bytes(), cause);
        assert_eq!((stop.line, stop.imported.stored), (4, 2));
    }
}

fn an_export_cut_anywhere_is_noticed() {
    let whole = counters(2);
    for length in HEADER.len()..whole.trim_end().len() {
        refused(&whole.as_bytes()[..length], "cut short");
    }
}

fn a_lost_line_is_noticed() {
    let whole = counters(3);
    let lines: Vec<_> = whole
        .lines()
        .filter(|line| !line.contains("key:1"))
        .collect();
    refused(
        lines.join("\n").as_bytes(),
        "written with 3 records and now has 2",
    );
}

fn another_version_or_file_is_refused() {
    let newer = counters(1).replace(r#""version":1"#, r#""version":2,"more":true"#);
    for (input, cause) in [
        (newer.as_bytes(), "format 2"),
        (b"", "empty"),
        (counters(1).replace('\n', "\r").as_bytes(), "end in CR"),
        (b"key,value\n", "not a counterstore export"),
        (b"\x1f\x8b\x08", "not UTF-8"),
    ] {
        assert_eq!(refused(input, cause).line, 1);
    }
}

fn line_endings_marks_and_joined_exports_do_no_harm() {
    let edited = format!("\u{feff}\n{}", counters(3).replace('\n', " \r\n\r\n  "));
    assert_eq!(import(edited.as_bytes()).unwrap().stored, 3);
    let joined = import((counters(2) + &counters(5)).as_bytes()).unwrap();
    assert_eq!((joined.stored, joined.unchanged), (5, 2));
    refused(
        (counters(2) + "more").as_bytes(),
        "after the export's last line",
    );
}

fn an_endless_line_is_refused() {
    refused(io::repeat(b' '), "longer than 256 MiB");
}

fn no_damage_makes_an_import_panic_or_miscount() {
    let tokens = [
        "",
        "\n",
        "\"",
        "\\ud800",
        "é",
        "null",
        "-",
        "1e999",
        "99999999999999999999",
        "[[[[",
        "}",
        HEADER,
    ];
    let insertion = prop_oneof![
        select(tokens.to_vec()).prop_map(Vec::from),
        proptest::collection::vec(any::<u8>(), 0..8),
    ];
    let edits = proptest::collection::vec((any::<Index>(), 0..20_usize, insertion), 1..4);
    let mut runner = TestRunner::new(Config {
        cases: if soak() { 100_000 } else { 500 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let property = |edits: Vec<(Index, usize, Vec<u8>)>| {
        let mut file = EXPORT.to_vec();
        for (index, removed, inserted) in edits {
            let start = index.index(file.len());
            file.splice(start..file.len().min(start + removed), inserted);
        }
        let lines = file.split(|byte| *byte == b'\n').count() as u64;
        if let Err(stop) = import(&file[..]) {
            prop_assert_eq!(stop.cause.kind(), ErrorKind::InvalidInput);
            prop_assert!(stop.imported.stored < stop.line && stop.line <= lines + 1);
        }
        Ok(())
    };
    runner.run(&edits, property).unwrap();
}
