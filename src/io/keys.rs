//! Choosing and renaming the keys of a state dict.

use std::ops::Bound;

use super::{Pattern, StateDict};
use crate::tensor::Array;
use crate::{Error, Result};

impl StateDict {
    /// Only the tensors whose keys `pattern` matches.
    ///
    /// # Errors
    /// If one of its globs matches no key.
    #[doc(alias = "include")]
    pub fn filter(&self, pattern: impl Into<Pattern>) -> Result<Self> {
        let pattern = pattern.into();
        pattern.check(
            "StateDict::filter",
            self.arrays.keys().chain(self.unreadable.keys()).map(String::as_str),
        )?;
        self.rekeyed(|key| pattern.matches(key).then(|| key.to_owned()))
    }

    /// The tensors whose keys start with `prefix`, such as `"module."` or `"bert."`, without it.
    ///
    /// The others keep their keys, so that a load reports them.
    ///
    /// # Errors
    /// If no key starts with it, or two would become the same.
    pub fn strip_prefix(&self, prefix: &str) -> Result<Self> {
        if !self.keys().any(|key| key.starts_with(prefix)) {
            return Err(Error::op(
                "StateDict::strip_prefix",
                &[],
                format!("no key starts with {prefix:?}"),
            ));
        }
        self.rename(|key| key.strip_prefix(prefix).unwrap_or(key).to_owned())
    }

    /// The same tensors, each under the `new` name for its key.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let state = Linear::<2, 2>::init(&mut StdRng::seed_from_u64(0)).state_dict();
    /// assert!(state.rename(|key| format!("fc.{key}"))?.keys().eq(["fc.bias", "fc.weight"]));
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If two keys would become the same.
    pub fn rename(&self, mut new: impl FnMut(&str) -> String) -> Result<Self> {
        self.rekeyed(|key| Some(new(key)))
    }

    /// The tensors whose keys start with `prefix`, by the rest of those.
    pub(crate) fn starting_with<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Array)> {
        let from_there = self.arrays.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_there.map_while(move |(key, array)| Some((key.strip_prefix(prefix)?, array)))
    }

    /// The tensors and notes whose keys start with `prefix`, without it, and no others.
    pub(crate) fn under(&self, prefix: &str) -> Self {
        let stripped = |key: &str| key.strip_prefix(prefix).map(str::to_owned);
        let metadata = self
            .metadata
            .iter()
            .filter_map(|(key, value)| Some((stripped(key)?, value.clone())))
            .collect();
        Self { metadata, ..self.rekeyed(stripped).expect("the keys stay different") }
    }

    /// Adds the tensors and notes of `other`, with `prefix` before their keys.
    pub(crate) fn nest(&mut self, prefix: &str, other: Self) {
        let prefixed = |key: &str| [prefix, key].concat();
        let metadata =
            other.metadata.iter().map(|(key, value)| (prefixed(key), value.clone())).collect();
        self.merge(Self { metadata, ..other.rename(prefixed).expect("the keys stay different") });
    }

    pub(super) fn merge(&mut self, other: Self) {
        for key in other.keys() {
            self.remove(key);
        }
        self.arrays.extend(other.arrays);
        self.unreadable.extend(other.unreadable);
        self.ties.extend(other.ties);
        self.metadata.extend(other.metadata);
    }

    fn rekeyed(&self, mut new: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        let mut state = Self { metadata: self.metadata.clone(), ..Self::new() };
        for old in self.keys() {
            let Some(key) = new(old) else { continue };
            if state.has(&key) {
                return Err(Error::op(
                    "StateDict::rename",
                    &[],
                    format!("two tensors would have the key {key:?}"),
                ));
            }
            state.ties.extend(self.ties.get(old).map(|&group| (key.clone(), group)));
            state
                .unreadable
                .extend(self.unreadable.get(old).map(|reason| (key.clone(), reason.clone())));
            state.arrays.extend(self.arrays.get(old).map(|array| (key, array.clone())));
        }
        Ok(state)
    }
}

/// Adds the tensors, ties and metadata of another, in place of any with the same keys.
impl Extend<StateDict> for StateDict {
    fn extend<I: IntoIterator<Item = Self>>(&mut self, others: I) {
        others.into_iter().for_each(|other| self.merge(other));
        self.take_ties_from_notes();
    }
}
