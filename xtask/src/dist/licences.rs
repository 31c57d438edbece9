//! The licences of the crates that are linked into the binaries, which ask to travel with them.

use crate::{cargo, output};
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

pub fn of_dependencies() -> Result<String> {
    let listing = "tree --edges=normal,no-proc-macro --prefix=none --package=rampion-cli --package=rampion-standard";
    let linked = output(cargo().args(listing.split(' ')))?;
    let metadata: Value = serde_json::from_str(&output(cargo().args(["metadata", "--format-version=1"]))?)?;
    let (mut list, mut texts) = (String::new(), BTreeMap::<String, Vec<String>>::new());
    for package in metadata["packages"].as_array().context("cargo metadata lists no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if package["source"].is_null() || !linked.lines().any(|line| line.trim_end_matches(" (*)") == name) {
            continue;
        }
        list += &format!("{name}: {}\n", field("license"));
        for entry in fs::read_dir(Path::new(field("manifest_path")).with_file_name(""))? {
            let path = entry?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
            if path.is_file() && ["LICENSE", "COPYRIGHT", "NOTICE"].iter().any(|start| file.starts_with(start)) {
                texts.entry(fs::read_to_string(path)?).or_default().push(name.clone());
            }
        }
    }
    let texts: String = texts.iter().map(|(text, names)| format!("\n==== {}\n\n{text}", names.join(", "))).collect();
    Ok(format!(
        "Rampion's binaries contain Rust's standard library (MIT OR Apache-2.0) and these crates.\n\n{list}{texts}"
    ))
}
