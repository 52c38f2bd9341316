//! Reading a model's file, within limits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use shapewise::plan::import::{failed_download, format_error, io_error, watch};

use crate::Result;

/// What errors call a file that was given as bytes.
pub const IN_MEMORY: &str = "<bytes>";
/// Packed weights, and those that were `f16` or 4 bits, take several times their room in the file.
pub const LIMIT_PER_BYTE: usize = 16;
/// What a model may need besides a multiple of its file, unless the user says otherwise.
const DEFAULT_LIMIT: usize = 1 << 30;
const LARGEST_FILE: u64 = 4 << 30;

pub fn default_limit(file: &[u8]) -> usize {
    file.len().saturating_mul(LIMIT_PER_BYTE).saturating_add(DEFAULT_LIMIT)
}

/// `check_format` sees the start of the file before the rest is read.
pub fn read(
    path: &Path,
    limit: Option<usize>,
    check_format: fn(&[u8], &Path) -> Result<()>,
) -> Result<Vec<u8>> {
    watch(path);
    let io = |source| io_error(path, source);
    let (mut file, mut bytes) = (File::open(path).map_err(io)?, Vec::new());
    file.by_ref().take(4096).read_to_end(&mut bytes).map_err(io)?;
    check_format(&bytes, path)?;
    let most = limit.map_or(LARGEST_FILE, |limit| LARGEST_FILE.min(limit as u64));
    let len = file.metadata().map_err(io)?.len();
    if len <= most {
        bytes.reserve_exact((len as usize).saturating_sub(bytes.len()));
        // A pipe has no length to go by.
        file.take(most).read_to_end(&mut bytes).map_err(io)?;
    }
    if len.max(bytes.len() as u64) > most {
        return Err(
            format_error(path, format!("it is larger than the limit of {most} bytes")).into()
        );
    }
    Ok(bytes)
}

/// What a file that starts with these bytes is, if no importer reads it.
pub fn other_format(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it",
        [b'P', b'K', ..] => {
            "it is a zip archive; unpack the model, or convert the Keras or PyTorch model, that it holds"
        }
        [0x89, b'H', b'D', b'F', ..] => {
            "it is a Keras model in HDF5; convert it with `tf.lite.TFLiteConverter`"
        }
        [0x89, b'S', b'W', b'P', ..] => "it is a plan file, which `DynPlan::load` reads",
        _ => return failed_download(start),
    })
}
