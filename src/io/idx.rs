//! The IDX format: two zero bytes, a type code, the rank, then big-endian sizes and data.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::build_inputs;
use super::bytes::Endian;
use super::fault::refusal;
use super::stored::Stored;
use crate::shape::MAX_RANK;
use crate::tensor::Array;
use crate::{DType, DynTensor, Element, Error, Result};

/// The most data that [`load_idx`] accepts: 2 GiB. A small gzipped file can claim far more.
pub const IDX_MAX_BYTES: u64 = 1 << 31;

/// Reads an IDX file, the format of MNIST, gzipped or not. Its elements are converted to `E`.
///
/// ```no_run
/// use shapewise::prelude::*;
///
/// let images: Tensor<s![Dyn, 28, 28]> = shapewise::io::load_idx("train-images-idx3-ubyte.gz")?.typed()?;
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// # Errors
/// If the file cannot be read, is not IDX, is truncated or damaged, holds a value that `E` cannot, or has
/// over six axes or over [`IDX_MAX_BYTES`] of data.
pub fn load_idx<E: Element>(path: impl AsRef<Path>) -> Result<DynTensor<E>> {
    let path = path.as_ref();
    build_inputs::note(path);
    let array = read(path)?.converted(E::DTYPE).map_err(|error| error.in_file(Some(path)))?;
    Ok(DynTensor::from_raw(array.into()))
}

fn read(path: &Path) -> Result<Array> {
    let mut file = BufReader::new(File::open(path).map_err(Error::io(path))?);
    // The name proves nothing: browsers unpack files and keep the `.gz`.
    let gzipped = file.fill_buf().map_err(Error::io(path))?.starts_with(&[0x1f, 0x8b]);
    let mut source: Box<dyn Read> =
        if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    // The buffer grows with what is really there, whatever the header claims.
    let mut take = |count: u64| {
        let mut bytes = Vec::new();
        match source.by_ref().take(count).read_to_end(&mut bytes) {
            Ok(_) => Ok(bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Error::format(path, "the file is truncated: its gzip stream ends early"))
            }
            Err(error) if gzipped => {
                Err(Error::format(path, format!("the gzip stream is damaged: {error}")))
            }
            Err(error) => Err(Error::io(path)(error)),
        }
    };
    let refuse = |reason: String| Err(Error::format(path, reason));

    let (stored, rank) = match *take(4)? {
        [0, 0, _, rank] if usize::from(rank) > MAX_RANK => {
            return refuse(format!("it has {rank} axes, and the most is {MAX_RANK}"));
        }
        [0, 0, 0x08, rank] => (Stored::As(DType::U8), rank),
        [0, 0, 0x09, rank] => (Stored::As(DType::I8), rank),
        [0, 0, 0x0b, rank] => (Stored::As(DType::I16), rank),
        [0, 0, 0x0c, rank] => (Stored::As(DType::I32), rank),
        [0, 0, 0x0d, rank] => (Stored::As(DType::F32), rank),
        [0, 0, 0x0e, rank] => (Stored::As(DType::F64), rank),
        [] => return refuse("this is not an IDX file: it is empty".into()),
        _ => {
            return refuse(
                "this is not an IDX file: it does not start with 0, 0, a type code and a rank"
                    .into(),
            );
        }
    };
    let header = take(4 * u64::from(rank))?;
    let sizes: Vec<usize> =
        header.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    if sizes.len() < rank.into() {
        return refuse("the file is truncated: it ends inside its header".into());
    }
    let needed =
        sizes.iter().fold(stored.size() as u64, |bytes, &size| bytes.saturating_mul(size as u64));
    if needed > IDX_MAX_BYTES {
        return refuse(format!(
            "its shape {sizes:?} needs more than the limit of {IDX_MAX_BYTES} bytes"
        ));
    }
    // Reading on past the data also makes gzip verify its checksum.
    let data = take(needed + 1)?;
    match data.len() as u64 {
        found if found < needed => refuse(format!(
            "the file is truncated: its shape {sizes:?} needs {needed} bytes of data, but it has {found}"
        )),
        found if found > needed => {
            refuse(format!("it has more data than the {needed} bytes of its shape {sizes:?}"))
        }
        _ => stored
            .read(&mut data.as_slice(), &sizes, Endian::Big)
            .map_err(|error| refusal(path, "", error)),
    }
}
