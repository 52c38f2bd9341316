//! Writes a crate's files, and loses nothing that its user has written or changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use crate::dependency::{self, Code};
use crate::model::replace;

/// Contents by path.
pub type Files = BTreeMap<String, Vec<u8>>;

/// It lists each file that was emitted, with its checksum.
const RECORD: &str = ".emitted.json";

fn checksum(contents: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(contents);
    crc.sum()
}

/// A file that its user has changed stays if nothing new is to be said in it, and is an error otherwise.
pub fn write(folder: &Path, files: &Files) -> Result<()> {
    let mut before: BTreeMap<String, u32> = fs::read(folder.join(RECORD))
        .ok()
        .and_then(|own| serde_json::from_slice(&own).ok())
        .unwrap_or_default();
    before.retain(|name, _| {
        Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
    });
    let now = BTreeMap::from_iter(files.iter().map(|(name, contents)| (name, checksum(contents))));
    let found = |name: &str| {
        folder
            .join(name)
            .exists()
            .then(|| fs::read(folder.join(name)).ok().map(|own| checksum(&own)))
    };
    let is_edited = |name: &String| {
        found(name).is_some_and(|own| {
            own.is_none() || own != before.get(name).copied() && own != now.get(name).copied()
        })
    };
    let (kept, written): (Vec<_>, Vec<_>) = files.keys().partition(|name| is_edited(name));
    let conflicts =
        Vec::from_iter(kept.into_iter().filter(|&name| before.get(name) != now.get(name)));
    ensure!(
        conflicts.is_empty(),
        "{}: {conflicts:?} would be lost, as they are not as this command left them; move them, or write to another folder",
        folder.display()
    );

    for name in written {
        let path = folder.join(name);
        let parent = path.parent().expect("it is in the folder");
        fs::create_dir_all(parent).with_context(|| parent.display().to_string())?;
        replace(&path, &files[name])?;
    }
    for name in before
        .keys()
        .filter(|&name| !files.contains_key(name) && found(name).is_some() && !is_edited(name))
    {
        fs::remove_file(folder.join(name))
            .with_context(|| folder.join(name).display().to_string())?;
    }
    replace(&folder.join(RECORD), &serde_json::to_vec_pretty(&now)?)
}

/// What cargo and rustc take as the name of a crate in `folder`.
pub fn name(folder: &Path) -> String {
    const TAKEN: &str = "abstract alloc as async await become box break build const continue core cortex_m_rt crate deps do dyn else enum \
        examples extern false final fn for gen if impl in incremental let loop macro match mod move mut override priv proc_macro pub ref \
        return self semihosting shapewise static std struct super test trait true try type typeof unsafe unsized use virtual where while yield";
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = Vec::from_iter(
        name.split(|own: char| !own.is_ascii_alphanumeric()).filter(|word| !word.is_empty()),
    )
    .join("_");
    if name.starts_with(|own: char| own.is_ascii_alphabetic())
        && !TAKEN.split(' ').any(|own| own == name)
    {
        return name;
    }
    format!("model_{name}").trim_end_matches('_').to_owned()
}

/// Whether `folder` is inside a workspace that does not have it as a member, where cargo would refuse to build it.
fn is_stray(folder: &Path) -> bool {
    let workspace = folder.ancestors().skip(1).find_map(|root| {
        let manifest = fs::read_to_string(root.join("Cargo.toml"))
            .ok()
            .filter(|own| own.lines().any(|line| line.starts_with("[workspace")))?;
        Some((manifest, folder.strip_prefix(root).ok()?.to_string_lossy().replace('\\', "/")))
    });
    let siblings = |path: &str| format!("{}*\"", path.trim_end_matches(|own| own != '/'));
    workspace.is_some_and(|(manifest, path)| {
        // Cargo looks for a workspace further out if this one excludes the crate.
        let excluded = manifest.split("\nexclude").skip(1).filter_map(|own| own.split(']').next());
        let manifest = excluded.fold(manifest.clone(), |all, own| all.replacen(own, "", 1));
        !manifest.contains(&format!("{path}\""))
            && !manifest.contains(&format!("\"{}", siblings(&path)))
    })
}

/// The `Cargo.toml` of a crate in `folder`, with `more` after its dependencies. One that has more is a workspace.
pub fn manifest(folder: &Path, code: Code, more: &str) -> Vec<u8> {
    let own = include_str!("Cargo.toml.in")
        .replace("@NAME@", &name(folder))
        .replace("@SHAPEWISE@", &dependency::on_library(code));
    let workspace =
        "\n# A workspace of its own. To make it part of another, remove this.\n[workspace]\n";
    (own + more + if !more.is_empty() || is_stray(folder) { workspace } else { "" }).into()
}
