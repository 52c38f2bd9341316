//! Choosing keys by name.

use std::cmp::Reverse;

use wildmatch::WildMatch;

use crate::tensor::ranking;
use crate::{Error, Result};

/// A set of keys, given by globs: `*` stands for any text, dots included, and `?` for one character.
///
/// Where a function takes one, a `&str` or an array of them will do.
///
/// ```
/// use shapewise::io::Pattern;
///
/// let pattern = Pattern::from(["layer4.*", "fc.*"]).except("*.bias");
/// assert!(pattern.matches("layer4.0.conv1.weight"));
/// assert!(!pattern.matches("fc.bias"));
/// ```
#[derive(Clone, Default)]
#[doc(alias = "glob")]
pub struct Pattern {
    globs: Vec<WildMatch>,
    exceptions: Vec<Self>,
}

impl Pattern {
    /// The same keys, without those of `other`.
    #[must_use]
    #[doc(alias = "exclude")]
    pub fn except(mut self, other: impl Into<Self>) -> Self {
        self.exceptions.push(other.into());
        self
    }

    /// Whether `key` is one of its keys.
    pub fn matches(&self, key: &str) -> bool {
        self.matches_any(&[key])
    }

    /// The same for something that has several `names`.
    pub(crate) fn matches_any(&self, names: &[&str]) -> bool {
        self.globs.iter().any(|glob| names.iter().any(|name| glob.matches(name)))
            && !self.exceptions.iter().any(|other| other.matches_any(names))
    }

    /// Refuses a glob that finds none of `keys`, which is most likely a typing error. Exceptions may find none.
    pub(crate) fn check<'a>(
        &self,
        op: &'static str,
        keys: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<()> {
        let Some(idle) = self.globs.iter().find(|glob| !keys.clone().any(|key| glob.matches(key)))
        else {
            return Ok(());
        };
        // A field that was renamed has underscores for its key's dots.
        let (text, keys) = (idle.to_string().replace('_', "."), Vec::from_iter(keys));
        let shared = Vec::from_iter(keys.iter().map(|key| {
            key.replace('_', ".").chars().zip(text.chars()).take_while(|(a, b)| a == b).count()
        }));
        let nearest = ranking(keys.len(), |at| Reverse(shared[at]));
        let examples = Vec::from_iter(nearest.iter().take(3).map(|&at| keys[at]));
        Err(Error::op(
            op,
            &[],
            format!(
                "the pattern {:?} matches no key; the nearest are {examples:?}",
                idle.to_string()
            ),
        ))
    }
}

impl From<&str> for Pattern {
    fn from(glob: &str) -> Self {
        Self::from([glob])
    }
}

impl From<String> for Pattern {
    fn from(glob: String) -> Self {
        Self::from(glob.as_str())
    }
}

impl<const N: usize> From<[&str; N]> for Pattern {
    fn from(globs: [&str; N]) -> Self {
        globs.into_iter().collect()
    }
}

impl<T: AsRef<str>> FromIterator<T> for Pattern {
    fn from_iter<I: IntoIterator<Item = T>>(globs: I) -> Self {
        Self {
            globs: globs.into_iter().map(|glob| WildMatch::new(glob.as_ref())).collect(),
            exceptions: Vec::new(),
        }
    }
}

impl std::fmt::Debug for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.globs.iter().map(ToString::to_string)).finish()?;
        self.exceptions.iter().try_for_each(|other| write!(f, " except {other:?}"))
    }
}
