//! What is wrong with a file, as errors that pass through readers beside the system's.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::Error;

/// The file is damaged, or not of its format.
pub fn invalid<T>(reason: impl Into<String>) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::InvalidData, reason.into()))
}

/// One array is sound, but no tensor can hold it. The file's others can still be read.
pub fn unsupported<T>(reason: impl Into<String>) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::Unsupported, reason.into()))
}

/// `error` as one about the file at `path`. `place` goes before the reason.
pub fn refusal(path: &Path, place: &str, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::Unsupported => {
            Error::format(path, format!("{place}{error}"))
        }
        ErrorKind::UnexpectedEof => Error::format(path, format!("{place}the file is truncated")),
        _ => Error::io(path)(error),
    }
}
