//! Why a model was not imported.

use std::collections::HashMap;
use std::fmt::{self, Debug, Display};
use std::path::{Path, PathBuf};

use shapewise::plan::import::format_error;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model was not imported. `Debug` prints the same as `Display`, so that `?` in `main` reads well.
#[non_exhaustive]
pub enum Error {
    /// The model needs something that cannot be imported.
    Unsupported(Box<Unsupported>),
    /// The file is unreadable, damaged, of another format or too large. `?` also turns any error of shapewise into this.
    Other(shapewise::Error),
}

/// All that keeps a model from being imported, and what it would take and return.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unsupported {
    /// The file.
    pub path: PathBuf,
    /// What is missing, in the order in which the model first needs it.
    pub missing: Vec<Missing>,
    /// The model's inputs.
    pub inputs: Vec<Port>,
    /// The model's outputs.
    pub outputs: Vec<Port>,
}

/// An op that cannot be imported, or not with certain types or options.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing {
    /// Its name in the file, such as `WHILE`. For a type that a model cannot take or return, it is `input` or `output`.
    pub op: String,
    /// Such as `this op is not supported`.
    pub reason: String,
    /// How many nodes have that op and that reason.
    pub count: usize,
    /// The first of them, by the name of its output if that has one.
    pub node: String,
}

/// An input or an output as a file declares it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// The type of its elements, such as `i8` or `string`.
    pub dtype: String,
    /// The size of each axis.
    pub sizes: Vec<usize>,
    /// Its scale and zero point.
    pub quantization: Option<(f32, i32)>,
}

impl Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, reason, count, node } = self;
        let nodes =
            if *count == 1 { "1 node:".to_owned() } else { format!("{count} nodes, such as") };
        match node.is_empty() {
            true => write!(f, "{}: {reason}", op.escape_debug()),
            false => write!(f, "{} ({nodes} {node:?}): {reason}", op.escape_debug()),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(own) => {
                write!(f, "{}: the model cannot be imported, because of", own.path.display())?;
                own.missing.iter().try_for_each(|missing| write!(f, "\n  {missing}"))
            }
            Self::Other(error) => Display::fmt(error, f),
        }
    }
}

impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl From<shapewise::Error> for Error {
    fn from(error: shapewise::Error) -> Self {
        Self::Other(error)
    }
}

impl std::error::Error for Error {}

/// Why one node was not converted.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The file breaks its format's rules, so nothing more is read.
    Damaged(String),
    /// Nothing more is read, for another reason.
    Refused(String),
    /// The model needs more memory than it may have.
    TooLarge,
    /// The other nodes are still looked at, so that one error can list all.
    Unsupported(String),
    /// An operand is missing because of an earlier fault.
    Consequence,
    /// A function was called without this input.
    LeftOut,
}

impl Fault {
    /// The error for a fault that ends the reading of the file at `path`.
    pub fn in_file(self, path: &Path, limit: usize) -> Error {
        let reason = match self {
            Self::Damaged(reason) => format!("it is damaged or truncated: {reason}"),
            Self::TooLarge => format!(
                "it needs more memory than the limit of {limit} bytes; `--memory-limit`, or a function that ends in `_with_limit`, sets another"
            ),
            Self::Refused(reason) | Self::Unsupported(reason) => reason,
            Self::Consequence | Self::LeftOut => "it reads a tensor that nothing gives".to_owned(),
        };
        Error::Other(format_error(path, reason))
    }
}

/// What is unsupported so far.
#[derive(Clone, Default)]
pub(crate) struct Faults {
    pub missing: Vec<Missing>,
    /// The place in `missing` of each op and reason.
    places: HashMap<(String, String), usize>,
}

impl Faults {
    /// Lists what is unsupported, and passes on the faults that end the reading.
    pub fn note(&mut self, op: &str, node: &str, outcome: Outcome<()>) -> Outcome<()> {
        let reason = match outcome {
            Err(Fault::Unsupported(reason)) => reason,
            Err(Fault::Consequence) => return Ok(()),
            other => return other,
        };
        let place =
            *self.places.entry((op.to_owned(), reason.clone())).or_insert(self.missing.len());
        if place == self.missing.len() {
            self.missing.push(Missing {
                op: op.to_owned(),
                reason,
                count: 0,
                node: node.to_owned(),
            });
        }
        self.missing[place].count += 1;
        Ok(())
    }
}

pub(crate) type Outcome<T> = Result<T, Fault>;

pub(crate) fn damaged<T>(reason: impl Into<String>) -> Outcome<T> {
    Err(Fault::Damaged(reason.into()))
}

pub(crate) fn unsupported<T>(reason: impl Into<String>) -> Outcome<T> {
    Err(Fault::Unsupported(reason.into()))
}

pub(crate) fn need(holds: bool, otherwise: &str) -> Outcome<()> {
    if holds { Ok(()) } else { unsupported(otherwise) }
}

impl From<shapewise::Error> for Fault {
    fn from(error: shapewise::Error) -> Self {
        match error {
            shapewise::Error::Op { op: "load", .. } | shapewise::Error::TooLarge { .. } => {
                Self::TooLarge
            }
            other => Self::Unsupported(other.to_string()),
        }
    }
}
