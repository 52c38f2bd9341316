//! The step that refuses values, and what a run can fail with.

use core::fmt;

use shapewise_macros::{Source, step};

use super::Context;
use crate::layout::indexing::IndexError;

/// Why a run of a plan stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunError {
    /// An index is out of range.
    Index(IndexError),
    /// An op was given a value that it does not take, such as a probability over 1.
    #[non_exhaustive]
    Value {
        /// The op's name.
        op: &'static str,
        /// What is wrong.
        reason: &'static str,
    },
}

impl From<IndexError> for RunError {
    fn from(error: IndexError) -> Self {
        Self::Index(error)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(error) => error.fmt(f),
            Self::Value { op, reason } => write!(f, "{op}: {reason}"),
        }
    }
}

impl core::error::Error for RunError {}

/// Copies truth values, and fails unless all are true.
#[derive(Clone, Copy, Debug, Source)]
pub struct Check {
    pub op: &'static str,
    pub reason: &'static str,
}

#[step]
impl Check {
    pub fn run(&self, _: Context, holds: &[u8], out: &mut [u8]) -> Result<(), RunError> {
        out.copy_from_slice(&holds[..out.len()]);
        if out.contains(&0) {
            Err(RunError::Value { op: self.op, reason: self.reason })
        } else {
            Ok(())
        }
    }
}
