//! Choosing and renaming the keys of a state dict.

use super::{Pattern, StateDict};
use crate::{Error, Result};

impl StateDict {
    /// Only the tensors whose keys `pattern` matches.
    ///
    /// # Errors
    /// If one of its globs matches no key.
    #[doc(alias = "include")]
    pub fn filter(&self, pattern: impl Into<Pattern>) -> Result<Self> {
        let pattern = pattern.into();
        pattern.check("StateDict::filter", self.arrays.keys().map(String::as_str))?;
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

    /// Puts the tensor of `existing` under `key` too, as tied weights are in PyTorch. A load then counts both
    /// as used, if it uses either.
    ///
    /// # Errors
    /// If there is no key `existing`, or there is a key `key` with other values.
    pub fn tie(&mut self, key: &str, existing: &str) -> Result<()> {
        let refuse = |reason| Err(Error::op("StateDict::tie", &[], reason));
        let Some(array) = self.arrays.get(existing).cloned() else {
            return refuse(format!("there is no key {existing:?}"));
        };
        if let Some(own) = self.arrays.get(key)
            && !super::bytes::are_equal(own, &array)?
        {
            return refuse(format!("{key:?} and {existing:?} differ, so one would be lost"));
        }
        let group = self.ties.values().max().map_or(0, |last| last + 1);
        let group = *self.ties.entry(existing.to_owned()).or_insert(group);
        self.ties.insert(key.to_owned(), group);
        self.arrays.insert(key.to_owned(), array);
        Ok(())
    }

    /// The tensors whose keys start with `prefix`, without it, and no others.
    pub(crate) fn under(&self, prefix: &str) -> Self {
        self.rekeyed(|key| key.strip_prefix(prefix).map(str::to_owned))
            .expect("the keys stay different")
    }

    /// Adds the tensors of `other`, with `prefix` before their keys.
    pub(crate) fn nest(&mut self, prefix: &str, other: Self) {
        self.arrays
            .extend(other.arrays.into_iter().map(|(key, array)| ([prefix, &key].concat(), array)));
    }

    fn rekeyed(&self, mut new: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        let mut state = Self::new();
        for (old, array) in &self.arrays {
            let Some(key) = new(old) else { continue };
            state.ties.extend(self.ties.get(old).map(|&group| (key.clone(), group)));
            if state.arrays.insert(key.clone(), array.clone()).is_some() {
                return Err(Error::op(
                    "StateDict::rename",
                    &[],
                    format!("two tensors would have the key {key:?}"),
                ));
            }
        }
        Ok(state)
    }
}

/// Adds the tensors of another, in place of any with the same keys.
impl Extend<StateDict> for StateDict {
    fn extend<I: IntoIterator<Item = Self>>(&mut self, others: I) {
        for other in others {
            self.ties.retain(|key, _| !other.arrays.contains_key(key));
            self.nest("", other);
        }
    }
}
