//! What would likely make a set of weights fit a model.

use std::collections::{BTreeMap, BTreeSet};

use super::state_dict::{compare, respelled};
use crate::io::StateDict;
use crate::{Mismatch, Misshapen};

/// What most of `longer` have in front of one of `shorter`, and how many do.
fn commonest_prefix<'a>(longer: &'a [String], shorter: &[String]) -> Option<(&'a str, usize)> {
    let (shorter, mut counts) =
        (shorter.iter().map(String::as_str).collect::<BTreeSet<_>>(), BTreeMap::new());
    for key in longer {
        for (dot, _) in key.match_indices('.').filter(|(dot, _)| shorter.contains(&key[dot + 1..]))
        {
            *counts.entry(&key[..=dot]).or_insert(0) += 1;
        }
    }
    counts.into_iter().max_by_key(|&(_, count)| count)
}

/// The calls that give `given` many of the keys that it lacks, and what they give.
fn renaming(given: &StateDict, mismatch: &Mismatch) -> Option<(String, StateDict)> {
    let is_common = |&(_, count): &(&str, usize)| 4 * count > mismatch.missing.len();
    let mut given = given.clone();
    // A load has filled these in.
    given.arrays.retain(|key, _| !key.ends_with("num_batches_tracked"));
    if let Some((prefix, _)) =
        commonest_prefix(&mismatch.unused, &mismatch.missing).filter(is_common)
    {
        let mut calls = format!("`strip_prefix({prefix:?})`");
        if let Some(section) = given.sections.iter().find(|section| prefix.starts_with(*section)) {
            let glob = format!("{section}*");
            (calls, given) = (format!("`filter({glob:?})` and {calls}"), given.filter(glob).ok()?);
        }
        return Some((calls, given.strip_prefix(prefix).ok()?));
    }
    let (prefix, _) = commonest_prefix(&mismatch.missing, &mismatch.unused).filter(is_common)?;
    let renamed = given.rename(|key| [prefix, key].concat()).ok()?;
    Some((format!("`rename(|key| [{prefix:?}, key].concat())`"), renamed))
}

fn is_transposed(weight: &Misshapen) -> bool {
    matches!((&*weight.expected, &*weight.found), ([a, b], [c, d]) if (a, b) == (d, c) && a != b)
}

fn some_of<'a>(keys: impl Iterator<Item = &'a String>) -> String {
    keys.take(3).map(|key| format!("{key:?}")).collect::<Vec<_>>().join(", ")
}

pub fn find(own: &StateDict, given: &StateDict, mismatch: &Mismatch) -> Vec<String> {
    let (mut cures, mut rest) = (Vec::new(), mismatch.clone());
    if let Some((calls, renamed)) = renaming(given, mismatch)
        && let Ok(renamed) = respelled(own, renamed)
        && let after = compare(own, &renamed)
        && 2 * after.missing.len() <= mismatch.missing.len()
    {
        rest = after;
        cures.push(match rest.missing.len() {
            0 => format!("all keys match after {calls}"),
            left => format!(
                "all keys but {left} match after {calls}; those start with {}",
                some_of(rest.missing.iter())
            ),
        });
    }
    let transposed: Vec<_> = rest.misshapen.iter().filter(|weight| is_transposed(weight)).collect();
    if 2 * transposed.len() > rest.misshapen.len() {
        cures.push(format!(
            "these {} are transposed, starting with {}: mark their fields `#[module(transposed)]`, and those of the square ones of their kind",
            transposed.len(),
            some_of(transposed.iter().map(|weight| &weight.key)),
        ));
    } else if rest.missing.is_empty() && !rest.misshapen.is_empty() {
        cures.push(format!(
            "if you have resized the layers of {}, `load_partial` with `Leniency::with_misshapen` passes over them",
            some_of(rest.misshapen.iter().map(|weight| &weight.key)),
        ));
    }
    if rest.missing.is_empty() && !rest.unused.is_empty() {
        cures.push(format!(
            "the model has no use for {}, starting with {}: `load_partial` with `Leniency::with_unused` passes over them",
            rest.unused.len(),
            some_of(rest.unused.iter()),
        ));
    }
    let name = mismatch.path.as_ref().and_then(|path| path.file_name()).unwrap_or_default();
    if !rest.missing.is_empty() && name.to_string_lossy().contains("-of-0") {
        cures.push(
            "this is one shard of several: load their folder, or its `.index.json`".to_owned(),
        );
    }
    cures
}
