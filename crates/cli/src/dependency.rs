//! Where a crate that this command writes gets the library from: where the command itself came from.

use std::path::Path;
use std::{env, fs};

use serde_json::Value;

/// What a written crate holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// `no_std` code, which needs the very commit that wrote it.
    Emitted,
    /// A typed model. It must name the library as its user's crate does, or cargo builds two with different types.
    Typed,
}

/// The library as a value in a manifest. With neither a repository nor a path, it is the registry's.
pub fn on_library(code: Code) -> String {
    let mut keys = vec![entry("version", concat!("=", env!("CARGO_PKG_VERSION")))];
    keys.extend(repository(code).or_else(checkout));
    keys.extend((code == Code::Emitted).then(|| "default-features = false".to_owned()));
    format!("{{ {} }}", keys.join(", "))
}

/// JSON's strings are also TOML's.
fn entry(key: &str, text: &str) -> String {
    format!("{key} = {}", Value::from(text))
}

/// That of `cargo install --git`. Cargo's own checkout of it will not do, as cargo deletes that in time.
fn repository(code: Code) -> Option<String> {
    let record =
        fs::read(env::current_exe().ok()?.parent()?.with_file_name(".crates2.json")).ok()?;
    let record: Value = serde_json::from_slice(&record).ok()?;
    let start = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (git+");
    let source = record["installs"].as_object()?.keys().find_map(|own| own.strip_prefix(start))?;
    let (source, commit) = source.strip_suffix(')')?.rsplit_once('#')?;
    let (url, reference) = source.split_once('?').unwrap_or((source, ""));
    let reference = match code {
        Code::Emitted => Some(("rev", commit)),
        Code::Typed => reference.split_once('='),
    };
    let reference = reference.map(|(key, name)| format!(", {}", entry(key, name)));
    Some(entry("git", &without_credentials(url)) + &reference.unwrap_or_default())
}

/// A manifest gets committed, so it may hold no password or token. SSH's user is neither.
fn without_credentials(url: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// That of `cargo install --path`.
fn checkout() -> Option<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2)?;
    root.to_str().filter(|_| root.join("crates/kernels").is_dir()).map(|own| entry("path", own))
}
