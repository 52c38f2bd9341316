//! Writes a crate's files, and loses nothing that its user has written or changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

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
        "{}: {conflicts:?} would be lost, as they are not as `emit` left them; move them, or emit to another folder",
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
