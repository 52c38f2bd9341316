//! Keys that name one tensor.
//!
//! `safetensors.torch.save_model` stores such a tensor once, and notes `"dropped key": "kept key"` among
//! whatever notes its user wrote.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::StateDict;
use crate::tensor::{Array, with_element};
use crate::{Error, Result};

/// Unique, so that state dicts can be merged.
fn new_group() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

fn are_equal(a: &Array, b: &Array) -> Result<bool> {
    if a.is_same(b) || a.sizes() != b.sizes() || a.dtype() != b.dtype() {
        return Ok(a.is_same(b));
    }
    let (a, b) = (a.contiguous()?, b.contiguous()?);
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    Ok(with_element!(a.dtype(), |T| a
        .dense::<T>()
        .iter()
        .zip(b.dense::<T>())
        .all(|(a, b)| a == b || (a != a && b != b))))
}

/// Whether a note looks like a tie, as `"head.weight": "words.weight"` does and `"target": "labels"` does not.
fn looks_like_tie(dropped: &str, kept: &str) -> bool {
    dropped != kept && dropped.rsplit('.').next() == kept.rsplit('.').next()
}

impl StateDict {
    /// Puts the tensor of `existing` under `key` too, as tied weights are in PyTorch. A load then counts both
    /// as used, if it uses either.
    ///
    /// # Errors
    /// If there is no key `existing`, or there is a key `key` with other values.
    pub fn tie(&mut self, key: &str, existing: &str) -> Result<()> {
        let refuse = |reason| Err(Error::op("StateDict::tie", &[], reason));
        let Some(array) = self.arrays.get(existing).cloned() else {
            return refuse(format!("there is no tensor {existing:?}"));
        };
        if self.unreadable.contains_key(key)
            || !self.arrays.get(key).map_or(Ok(true), |own| are_equal(own, &array))?
        {
            return refuse(format!("{key:?} and {existing:?} differ, so one would be lost"));
        }
        let group = *self.ties.entry(existing.to_owned()).or_insert_with(new_group);
        self.ties.insert(key.to_owned(), group);
        self.arrays.insert(key.to_owned(), array);
        Ok(())
    }

    pub(super) fn take_ties_from_notes(&mut self) {
        let mut notes = std::mem::take(&mut self.metadata);
        notes.retain(|dropped, kept| {
            !looks_like_tie(dropped, kept) || self.tie(dropped, kept).is_err()
        });
        self.metadata = notes;
    }

    /// The metadata, with the notes that [`take_ties_from_notes`](Self::take_ties_from_notes) reads.
    pub(super) fn notes(&self) -> BTreeMap<String, String> {
        let (mut notes, mut firsts) = (self.metadata.clone(), BTreeMap::new());
        for (key, group) in &self.ties {
            let first = *firsts.entry(group).or_insert(key);
            if looks_like_tie(key, first) {
                notes.entry(key.clone()).or_insert_with(|| first.clone());
            }
        }
        notes
    }
}
