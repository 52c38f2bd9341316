//! NumPy's `.npz` format: a zip archive with a `.npy` file for each array.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy::{self, invalid, refusal};
use super::{StateDict, atomic, build_inputs};
use crate::tensor::Array;
use crate::{Error, Result};

/// By how much the arrays that [`StateDict::load_npz`] reads may be larger than their file: 2 GiB. A
/// small compressed file can claim far more.
pub const NPZ_MAX_EXPANSION: u64 = 1 << 31;

/// Deflate can do no better than this.
const BEST_RATIO: u64 = 1032;

impl StateDict {
    /// Reads a file that `numpy.savez` or `numpy.savez_compressed` wrote.
    ///
    /// 16-bit integers become `i32`, and `uint32` and `uint64` become `i64`.
    ///
    /// ```
    /// use shapewise::io::StateDict;
    /// use shapewise::prelude::*;
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("data.npz");
    /// let mut arrays = StateDict::new();
    /// arrays.insert("labels", Tensor::from([3_u8, 1, 4]));
    /// arrays.save_npz_compressed(&path)?;
    /// assert_eq!(StateDict::load_npz(&path)?.get::<i64>("labels")?.to_vec(), [3, 1, 4]);
    /// # Ok::<(), shapewise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, has anything in it that is not an array of numbers
    /// with at most six axes, or would grow by over [`NPZ_MAX_EXPANSION`].
    pub fn load_npz(path: impl AsRef<Path>) -> Result<Self> {
        build_inputs::note(path.as_ref());
        read(path.as_ref()).map(|arrays| Self { arrays, ..Self::default() })
    }

    /// Writes a file as `numpy.savez` does. A file already there is replaced all at once or not at all.
    ///
    /// # Errors
    /// If it cannot be written, a tensor is `bf16`, or a key has a NUL or a backslash in it.
    #[doc(alias = "savez")]
    pub fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.arrays, CompressionMethod::Stored)
    }

    /// [`save_npz`](Self::save_npz), compressed.
    ///
    /// # Errors
    /// As for [`save_npz`](Self::save_npz).
    #[doc(alias = "savez_compressed")]
    pub fn save_npz_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.arrays, CompressionMethod::Deflated)
    }
}

fn read(path: &Path) -> Result<BTreeMap<String, Array>> {
    let file = File::open(path).map_err(Error::io(path))?;
    let file_len = file.metadata().map_err(Error::io(path))?.len();
    let damaged = |error: zip::result::ZipError| {
        Error::format(
            path,
            format!("this is not a whole NumPy archive, as `numpy.savez` writes: {error}"),
        )
    };
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut total = 0_u64;
    for index in 0..archive.len() {
        total = total.saturating_add(archive.by_index_raw(index).map_err(damaged)?.size());
    }
    if total > file_len.saturating_mul(BEST_RATIO) {
        return Err(Error::format(
            path,
            format!("the archive is damaged: {file_len} bytes cannot hold {total}"),
        ));
    }
    if total.saturating_sub(file_len) > NPZ_MAX_EXPANSION {
        let reason = format!(
            "its arrays take {total} bytes, over {NPZ_MAX_EXPANSION} more than the file; save them without compression"
        );
        return Err(Error::format(path, reason));
    }

    let mut arrays = BTreeMap::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let (name, len) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
        if name.ends_with('/') && len == 0 {
            continue;
        }
        let key = name.strip_suffix(".npy").unwrap_or(&name);
        let array = npy::read(&mut entry, len).and_then(|array| match entry.read(&mut [0])? {
            // Reading on to the end is what checks the checksum.
            0 if arrays.contains_key(key) => invalid("the archive has two arrays of this name"),
            0 => Ok(array),
            _ => invalid("it has more data than the archive says"),
        });
        arrays.insert(
            key.to_owned(),
            array.map_err(|error| refusal(path, &format!("in {name:?}: "), error))?,
        );
    }
    Ok(arrays)
}

fn write(path: &Path, arrays: &BTreeMap<String, Array>, method: CompressionMethod) -> Result<()> {
    let contents = |file: &mut dyn io::Write| {
        let mut archive = ZipWriter::new_stream(file);
        for (key, array) in arrays {
            // Python would read another name than this.
            if key.contains(['\0', '\\']) {
                return invalid(format!("the key {key:?} cannot be a name in an archive"));
            }
            let options = SimpleFileOptions::default().compression_method(method).large_file(true);
            archive.start_file(format!("{key}.npy"), options)?;
            npy::write(array, &mut archive)
                .map_err(|error| io::Error::new(error.kind(), format!("for {key:?}: {error}")))?;
        }
        archive.finish().map(drop).map_err(io::Error::from)
    };
    atomic::replace(path, contents).map_err(|error| refusal(path, "", error))
}
