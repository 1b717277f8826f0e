//! The statistics page in headless Chromium.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use counterstore_test_support::backends::{Trial, block_on};
use libtest_mimic::Completion;
use tokio::net::TcpListener;

use crate::page::busy_page;
use crate::support::still_store;

pub(crate) fn trials() -> Vec<Trial> {
    vec![Trial::ignorable_test(
        "browser::the_page_shows_its_figures_and_runs_no_message",
        || {
            let chromium = env::var_os("COUNTERSTORE_CHROMIUM").unwrap_or("chromium".into());
            if Command::new(&chromium).arg("--version").output().is_err() {
                return Ok(Completion::ignored_with(
                    "install chromium or set COUNTERSTORE_CHROMIUM",
                ));
            }
            let document = block_on(rendered_page(chromium));
            for expected in [
                "<title>Call statistics</title>",
                "<polyline",
                "1,202",
                "<td>&lt;script&gt;document.title",
            ] {
                assert!(document.contains(expected), "no {expected} in {document}");
            }
            Ok(Completion::Completed)
        },
    )]
}

async fn rendered_page(chromium: OsString) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/stats", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, busy_page(&still_store()).await).into_future());

    let profile = tempfile::tempdir().unwrap();
    let output = Command::new(chromium)
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.path().display()))
        // Chromium does not start as root with its sandbox.
        .args(is_root().then_some("--no-sandbox"))
        .args(["--timeout=60000", "--dump-dom", &url])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn is_root() -> bool {
    Command::new("id")
        .arg("-u")
        .output()
        .is_ok_and(|output| output.stdout == b"0\n")
}
