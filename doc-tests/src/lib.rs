//! Compiles and runs the Rust code in `README.md` and `docs/`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
