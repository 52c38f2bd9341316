//! Opening a zip archive, as NumPy and PyTorch write them.

use std::fs::File;
use std::io::{self, BufReader, Read};

use zip::ZipArchive;

use super::fault::invalid;

/// By how much the arrays of a NumPy or PyTorch archive may be larger than their file: 2 GiB. A small
/// compressed file can claim far more.
pub const NPZ_MAX_EXPANSION: u64 = 1 << 31;

/// Deflate can do no better than this.
const BEST_RATIO: u64 = 1032;

pub type Archive = ZipArchive<BufReader<File>>;

/// Refuses one that claims too much. `expected` says what it should be.
pub fn open(file: File, expected: &str) -> io::Result<Archive> {
    let file_len = file.metadata()?.len();
    let damaged = |error| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("this is not a whole {expected}: {error}"),
        )
    };
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut total = 0_u64;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        if entry.compression() == zip::CompressionMethod::Stored && entry.size() > file_len {
            return invalid(format!(
                "the archive is damaged: {file_len} bytes cannot hold {}",
                entry.size()
            ));
        }
        total = total.saturating_add(entry.size());
    }
    if total > file_len.saturating_mul(BEST_RATIO) {
        return invalid(format!("the archive is damaged: {file_len} bytes cannot hold {total}"));
    }
    if total.saturating_sub(file_len) > NPZ_MAX_EXPANSION {
        return invalid(format!(
            "its arrays take {total} bytes, over {NPZ_MAX_EXPANSION} more than the file; save them without compression"
        ));
    }
    Ok(archive)
}

/// Reads on to the end of an entry, which is what checks its checksum.
pub fn finish(entry: &mut dyn Read) -> io::Result<()> {
    match entry.read(&mut [0])? {
        0 => Ok(()),
        _ => invalid("it has more data than the archive says"),
    }
}
