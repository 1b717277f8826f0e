//! Makes a module of each page, so that a new page is tested without being listed anywhere.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../docs");
    let mut pages = vec![PathBuf::from("../README.md")];
    for entry in fs::read_dir("../docs")? {
        pages.push(entry?.path());
    }

    let mut modules = String::new();
    for page in pages
        .iter()
        .filter(|page| page.extension() == Some("md".as_ref()))
    {
        let name = page.file_stem().unwrap_or_default().to_string_lossy();
        let name = name.to_lowercase().replace('-', "_");
        let path = page.canonicalize()?;
        writeln!(modules, "#[doc = include_str!({path:?})] mod {name} {{}}")?;
    }
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("pages.rs"),
        modules,
    )?)
}
