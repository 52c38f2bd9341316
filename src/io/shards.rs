//! A model's folder as the Hugging Face Hub has it, and weights in several files with an index.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path};

use serde_json::Value;

use super::safetensors::MAX_HEADER_BYTES;
use super::{StateDict, build_inputs, formats};
use crate::{Error, Result};

/// In the order in which `transformers` looks for them.
const NAMES: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

/// Reads a folder, an index or one file.
pub fn read(path: &Path) -> Result<StateDict> {
    if path.is_dir() {
        let found = NAMES.iter().map(|name| path.join(name)).find(|file| file.is_file());
        let reason = || format!("this folder has none of {}; name the file", NAMES.join(", "));
        return read(&found.ok_or_else(|| Error::format(path, reason()))?);
    }
    match path.extension().is_some_and(|extension| extension == "json") {
        true => read_index(path),
        false => formats::read(path),
    }
}

fn read_index(path: &Path) -> Result<StateDict> {
    build_inputs::note(path);
    let refuse = |reason: String| Error::format(path, reason);
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_HEADER_BYTES).read_to_string(&mut text))
        .map_err(Error::io(path))?;
    let index: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| refuse(format!("this is not a whole index of shards: {error}")))?;
    let map = index["weight_map"]
        .as_object()
        .ok_or_else(|| refuse("this is not an index of shards: it has no \"weight_map\"".into()))?;

    let mut shards = BTreeSet::new();
    for (key, name) in map {
        let is_inside = |name: &&Path| {
            name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let name = name.as_str().map(Path::new).filter(is_inside);
        let name = name
            .ok_or_else(|| refuse(format!("the shard of {key:?} is not a file in its folder")))?;
        shards.insert(path.parent().unwrap_or(Path::new("")).join(name));
    }
    // Before gigabytes of the others are read.
    if let Some(lost) = shards.iter().find(|shard| !shard.is_file()) {
        return Err(refuse(format!(
            "its shard {} is missing; download or copy it",
            lost.display()
        )));
    }
    let mut state = StateDict::new();
    for shard in &shards {
        let part = formats::read(shard)?;
        if let Some(key) = part.keys().find(|key| state.has(key)) {
            return Err(refuse(format!("{key:?} is in {} and in another shard", shard.display())));
        }
        state.merge(part);
    }
    match map.iter().find(|(key, _)| !state.has(key) && !state.metadata().contains_key(*key)) {
        Some((key, name)) => Err(refuse(format!(
            "it lists {key:?} in {name}, which lacks it; are the shards of one model?"
        ))),
        None => Ok(state),
    }
}
