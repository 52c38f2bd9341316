//! NumPy's `.npz` format: a zip archive with a `.npy` file for each array.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::{self, Archive};
use super::fault::{invalid, refusal};
use super::{StateDict, atomic, build_inputs, npy};
use crate::Result;
use crate::tensor::without_recycling;

impl StateDict {
    /// Reads a file that `numpy.savez` or `numpy.savez_compressed` wrote.
    ///
    /// `uint16` becomes `i32`, and `uint32` and `uint64` become `i64`. An array that no tensor can hold, such as one
    /// of strings, keeps its key, and is an error only to whatever asks for it.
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
    /// If the file cannot be read, is damaged, has anything in it that is not an array, or would grow by over
    /// [`NPZ_MAX_EXPANSION`](super::NPZ_MAX_EXPANSION).
    pub fn load_npz(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        build_inputs::note(path);
        let archive = File::open(path)
            .and_then(|file| archive::open(file, "NumPy archive, as `numpy.savez` writes"));
        without_recycling(|| read(path, archive.map_err(|error| refusal(path, "", error))?))
    }

    /// Writes a file as `numpy.savez` does. A file already there is replaced all at once or not at all.
    ///
    /// The [metadata](Self::metadata) goes into the archive's comment, as JSON.
    ///
    /// # Errors
    /// If it cannot be written, a tensor is `bf16` or unreadable, or a key has a NUL or a backslash in it.
    #[doc(alias = "savez")]
    pub fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), self, &[], CompressionMethod::Stored)
    }

    /// [`save_npz`](Self::save_npz) with the arrays under `keys` first, in that order. Any others follow by name.
    ///
    /// # Errors
    /// As for [`save_npz`](Self::save_npz).
    pub fn save_npz_in_order(&self, path: impl AsRef<Path>, keys: &[&str]) -> Result<()> {
        write(path.as_ref(), self, keys, CompressionMethod::Stored)
    }

    /// [`save_npz`](Self::save_npz), compressed.
    ///
    /// # Errors
    /// As for [`save_npz`](Self::save_npz).
    #[doc(alias = "savez_compressed")]
    pub fn save_npz_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), self, &[], CompressionMethod::Deflated)
    }
}

pub(super) fn read(path: &Path, mut archive: Archive) -> Result<StateDict> {
    let mut state = StateDict::new();
    *state.metadata_mut() = serde_json::from_slice(archive.comment()).unwrap_or_default();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(|error| refusal(path, "", error.into()))?;
        let (name, len) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
        if name.ends_with('/') && len == 0 {
            continue;
        }
        let key = name.strip_suffix(".npy").unwrap_or(&name);
        let mut add = || {
            let array = npy::read(&mut entry, len);
            if array.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
                io::copy(&mut entry.by_ref().take(len), &mut io::sink())?;
            }
            state.add_from_file(key, array)?;
            archive::finish(&mut entry)
        };
        add().map_err(|error| refusal(path, &format!("in {name:?}: "), error))?;
    }
    Ok(state)
}

/// The archive has no data descriptors, and 64-bit sizes only where it must: simple readers such as cnpy know neither.
fn write(path: &Path, state: &StateDict, first: &[&str], method: CompressionMethod) -> Result<()> {
    /// Under 4 GiB by more than a header and deflate can add.
    const LARGE: u64 = 4_000_000_000;
    state.check_whole(path)?;
    let contents = |file: &mut atomic::Writer<'_>| {
        let mut archive = ZipWriter::new(file);
        let notes: BTreeMap<_, _> = state
            .metadata()
            .iter()
            .filter(|(key, value)| (&***key, &***value) != ("format", "pt"))
            .collect();
        if !notes.is_empty() {
            archive
                .set_comment(serde_json::to_string(&notes)?)
                .or_else(|_| invalid("the metadata is over 64 kB"))?;
        }
        let (places, mut arrays) =
            (BTreeMap::from_iter(first.iter().copied().zip(0..)), Vec::from_iter(&state.arrays));
        arrays.sort_by_key(|(key, _)| places.get(key.as_str()).unwrap_or(&usize::MAX));
        for (key, array) in arrays {
            // Python would read another name than this.
            if key.contains(['\0', '\\']) {
                return invalid(format!("the key {key:?} cannot be a name in an archive"));
            }
            let is_large = (array.len() * array.dtype().size()) as u64 > LARGE;
            let options =
                SimpleFileOptions::default().compression_method(method).large_file(is_large);
            archive.start_file(format!("{key}.npy"), options)?;
            npy::write(array, &mut archive)
                .map_err(|error| io::Error::new(error.kind(), format!("for {key:?}: {error}")))?;
        }
        archive.finish().map(drop).map_err(io::Error::from)
    };
    atomic::replace(path, contents).map_err(|error| refusal(path, "", error))
}
