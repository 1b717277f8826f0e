//! Builds the library that freezes a server's wall clock.

use std::env;
use std::path::Path;

const SOURCE: &str = "src/frozen_clock.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let out_dir = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let status = cc::Build::new()
        .get_compiler()
        .to_command()
        .args(["-shared", "-fPIC", SOURCE, "-o"])
        .arg(Path::new(&out_dir).join("libfrozen_clock.so"))
        .status()
        .expect("a C compiler is installed");
    assert!(status.success(), "{SOURCE} did not compile");
}
