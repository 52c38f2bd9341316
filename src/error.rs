//! What can go wrong at run time.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::{IndexError, Mismatch, RunError};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an op, a read or a write failed.
///
/// `Debug` prints the same sentence as `Display`, so that `?` in `main` and `unwrap` read well.
#[non_exhaustive]
pub enum Error {
    /// An op was given tensors or arguments that it cannot take.
    #[non_exhaustive]
    Op {
        /// The op's name.
        op: &'static str,
        /// The shapes of its tensors.
        shapes: Vec<Vec<usize>>,
        /// What is wrong.
        reason: String,
    },
    /// A tensor would not fit in memory.
    #[non_exhaustive]
    TooLarge {
        /// Its shape.
        shape: Vec<usize>,
    },
    /// A file could not be read or written.
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file does not hold what it should.
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        reason: String,
    },
    /// A set of weights does not fit a model. The model is unchanged.
    Mismatch(Box<Mismatch>),
    /// A model does something that a plan could not repeat for other inputs.
    #[non_exhaustive]
    Unplannable {
        /// The op that does it.
        op: &'static str,
        /// What it does.
        reason: &'static str,
    },
    /// A plan was given an input of another size than it was compiled for.
    #[non_exhaustive]
    InputSize {
        /// Which input, counted from 0.
        input: usize,
        /// The axis that differs; `None` if it is the length of a slice.
        axis: Option<usize>,
        /// The size in the plan.
        expected: usize,
        /// The size that was given.
        found: usize,
    },
    /// A [bounded](crate::plan::Plan::bounded) plan was given an input that is too short or too long.
    #[non_exhaustive]
    InputLength {
        /// Which input, counted from 0.
        input: usize,
        /// The least length that the plan takes.
        least: usize,
        /// Its bound.
        most: usize,
        /// The length that was given.
        found: usize,
    },
    /// An index is out of range in a plan.
    Index(IndexError),
    /// In a plan, an op was given a value that it does not take.
    #[non_exhaustive]
    Value {
        /// The op's name.
        op: &'static str,
        /// What is wrong.
        reason: &'static str,
    },
}

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn op(op: &'static str, shapes: &[&[usize]], reason: impl Into<String>) -> Self {
        let shapes = shapes.iter().map(|shape| shape.to_vec()).collect();
        Self::Op { op, shapes, reason: reason.into() }
    }

    /// The error of an inner op, as that of the op which the user called.
    pub(crate) fn of_op(self, op: &'static str, shapes: &[&[usize]]) -> Self {
        match self {
            Self::Op { reason, .. } => Self::op(op, shapes, reason),
            other => other,
        }
    }

    /// The error of an op, as one about the tensor under `key`.
    pub(crate) fn about(self, key: &str) -> Self {
        match self {
            Self::Op { op, shapes, reason } => {
                Self::Op { op, shapes, reason: format!("{key:?}: {reason}") }
            }
            other => other,
        }
    }

    /// The error of an op, as one about the file at `path`, if there is one.
    pub(crate) fn in_file(self, path: Option<&Path>) -> Self {
        match (self, path) {
            (Self::Op { reason, .. }, Some(path)) => Self::format(path, reason),
            (other, _) => other,
        }
    }

    #[cold]
    pub(crate) fn too_large(shape: &[usize]) -> Self {
        Self::TooLarge { shape: shape.to_vec() }
    }

    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn format(path: &Path, reason: impl Into<String>) -> Self {
        Self::Format { path: path.to_owned(), reason: reason.into() }
    }
}

/// The value, or a panic at the user's line. Typed ops fail only on `Dyn` sizes and on values.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => fail(error),
    }
}

#[cold]
#[track_caller]
fn fail(error: Error) -> ! {
    if IS_CAUGHT.get() {
        // This skips the panic hook, and so prints nothing.
        std::panic::resume_unwind(Box::new(Caught(error)));
    }
    panic!("{error}")
}

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
}

#[cfg_attr(not(panic = "unwind"), expect(dead_code))]
struct Caught(Error);

/// Runs `code`, and returns the error for which a typed op would have panicked.
#[cfg(panic = "unwind")]
pub(crate) fn catching<T>(code: impl FnOnce() -> T) -> Result<T> {
    let code =
        std::panic::AssertUnwindSafe(|| crate::tensor::mode::with_flag(&IS_CAUGHT, true, code));
    std::panic::catch_unwind(code).map_err(|payload| match payload.downcast::<Caught>() {
        Ok(caught) => caught.0,
        Err(other) => std::panic::resume_unwind(other),
    })
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Op { op, shapes, reason } => {
                write!(f, "{op}")?;
                for (index, shape) in shapes.iter().enumerate() {
                    let joint = match index {
                        0 => " of",
                        _ if index + 1 == shapes.len() => " and",
                        _ => ",",
                    };
                    write!(f, "{joint} {shape:?}")?;
                }
                write!(f, ": {reason}")
            }
            Self::TooLarge { shape } => {
                write!(f, "a tensor of shape {shape:?} does not fit in memory")
            }
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
            Self::Format { path, reason } => write!(f, "{}: {reason}", path.display()),
            Self::Mismatch(mismatch) => mismatch.fmt(f),
            Self::Unplannable { op, reason } => write!(f, "cannot compile a plan: `{op}` {reason}"),
            Self::InputSize { input, axis: Some(axis), expected, found } => {
                write!(
                    f,
                    "the plan's input {input} must have size {expected} on axis {axis}, not {found}"
                )
            }
            Self::InputSize { input, axis: None, expected, found } => {
                write!(f, "the plan's input {input} must have {expected} elements, not {found}")
            }
            Self::InputLength { input, least, most, found } => {
                write!(
                    f,
                    "the plan's input {input} must have a length from {least} to {most}, not {found}"
                )
            }
            Self::Index(error) => error.fmt(f),
            Self::Value { op, reason } => write!(f, "{op}: {reason}"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl From<IndexError> for Error {
    fn from(error: IndexError) -> Self {
        Self::Index(error)
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Index(error) => Self::Index(error),
            RunError::Value { op, reason, .. } => Self::Value { op, reason },
            _ => unreachable!("the kernels are of this same version"),
        }
    }
}

// The system's message is part of `Display`, so it is not repeated as a `source`.
impl std::error::Error for Error {}
