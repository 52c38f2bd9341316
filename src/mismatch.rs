//! How a set of weights differs from a model's.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::{DType, Error, Result};

/// Every way in which a set of weights differs from a model's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The file that the weights came from, if they did.
    pub path: Option<PathBuf>,
    /// Keys that only the model has.
    pub missing: Vec<String>,
    /// Keys that only the weights have.
    #[doc(alias = "unexpected")]
    pub unused: Vec<String>,
    /// Keys whose shape or kind of element differs.
    pub misshapen: Vec<Misshapen>,
    /// What would likely make them fit.
    pub cures: Vec<String>,
}

fn first_few(lines: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let more = lines.len().saturating_sub(SHOWN);
    lines.take(SHOWN).chain((more > 0).then(|| format!("\n  and {more} more"))).collect()
}

impl Mismatch {
    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.unused.is_empty() && self.misshapen.is_empty()
    }

    /// The first few differences of each kind, each after a line break.
    pub(crate) fn list(&self) -> String {
        let misshapen = self.misshapen.iter().map(|Misshapen { key, expected, found, expected_dtype, found_dtype }| {
            let fits = found_dtype.can_stand_for(*expected_dtype);
            let [ours, theirs] = [expected_dtype, found_dtype].map(|dtype| if fits { String::new() } else { format!(" of {dtype}") });
            format!("\n  misshapen: {key:?} is {found:?}{theirs}, but the model's is {expected:?}{ours}")
        });
        let missing = self.missing.iter().map(|key| format!("\n  missing: {key:?}"));
        let unused = self.unused.iter().map(|key| format!("\n  unused: {key:?}"));
        [first_few(missing), first_few(unused), first_few(misshapen)].concat()
    }

    pub(crate) fn into_result(self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(Error::Mismatch(Box::new(self))) }
    }
}

/// A weight that a model has in another shape, or with another kind of element.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misshapen {
    /// Its key.
    pub key: String,
    /// The model's shape.
    pub expected: Vec<usize>,
    /// The weight's shape.
    pub found: Vec<usize>,
    /// The model's element type.
    pub expected_dtype: DType,
    /// The weight's element type.
    pub found_dtype: DType,
}

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        if !self.cures.is_empty() {
            writeln!(f, "{}", self.cures.join("\n"))?;
        }
        write!(
            f,
            "the weights {} the model{}",
            if self.is_empty() { "fit" } else { "do not fit" },
            self.list()
        )
    }
}
