//! NumPy's `.npy` format: a mark and a version, a header that is a Python dict, and then the data.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use super::bytes::{self, Endian};
use super::fault::{invalid, refusal};
use super::npy_header::Header;
use super::{atomic, build_inputs};
use crate::tensor::{Array, Axes};
use crate::{DType, DynTensor, Element, Error, Result};

const MARK: &[u8; 6] = b"\x93NUMPY";
/// A header of six sizes needs under 256 bytes. NumPy itself refuses one of over 10,000.
const MAX_HEADER_BYTES: u32 = 1 << 16;

/// Reads a file that `numpy.save` wrote. Floats are converted to other floats, and integers to wider
/// ones; for anything else, read the file's own type and `cast` it.
///
/// ```
/// use shapewise::io::{load_npy, save_npy};
/// use shapewise::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("table.npy");
/// save_npy(&path, Tensor::from([[1.0_f64, 2.0], [3.0, 4.0]]))?;
/// let table: Tensor<s![Dyn, 2]> = load_npy(&path)?.typed()?;
/// assert_eq!(table.to_vec(), [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// # Errors
/// If the file cannot be read, is not one whole array, has over six axes, or holds elements that
/// cannot stand for `E` or are too large for it.
#[doc(alias = "load", alias = "numpy")]
pub fn load_npy<E: Element>(path: impl AsRef<Path>) -> Result<DynTensor<E>> {
    let path = path.as_ref();
    build_inputs::note(path);
    let file = File::open(path).map_err(Error::io(path))?;
    let len = file.metadata().map_err(Error::io(path))?.len();
    let array = read(&mut BufReader::new(file), len).map_err(|error| refusal(path, "", error))?;
    if !array.dtype().can_stand_for(E::DTYPE) {
        let reason = format!(
            "it holds {0}, not {1}; read it as {0}, and `cast` that",
            array.dtype(),
            E::DTYPE
        );
        return Err(Error::format(path, reason));
    }
    Ok(DynTensor::from_raw(
        array.converted(E::DTYPE).map_err(|error| error.in_file(Some(path)))?.into(),
    ))
}

/// Writes a file for `numpy.load`. A file already there is replaced all at once or not at all.
///
/// # Errors
/// If it cannot be written, or the elements are `bf16`, which NumPy does not have.
#[doc(alias = "save", alias = "numpy")]
pub fn save_npy<E: Element>(path: impl AsRef<Path>, tensor: impl Into<DynTensor<E>>) -> Result<()> {
    let (path, array) = (path.as_ref(), tensor.into().raw.read("save_npy").clone());
    atomic::replace(path, |file| write(&array, file)).map_err(|error| refusal(path, "", error))
}

/// The header, and the number of bytes up to its end.
fn read_header(source: &mut dyn Read) -> io::Result<(Header, u64)> {
    let mut start = Vec::new();
    source.take(8).read_to_end(&mut start)?;
    let width = match (start.strip_prefix(MARK), start.as_slice()) {
        (Some([1, _]), _) => 2,
        (Some([2 | 3, _]), _) => 4,
        (Some([major, minor]), _) => {
            return invalid(format!("version {major}.{minor} of NumPy's format is not supported"));
        }
        (_, []) => return invalid("this is not a NumPy array: it is empty"),
        (_, [b'P', b'K', ..]) => {
            return invalid("this is a zip file; `StateDict::load_npz` reads NumPy's archives");
        }
        _ => return invalid("this is not a NumPy array: it does not start as one"),
    };
    let mut len = [0; 4];
    source.read_exact(&mut len[..width])?;
    let len = u32::from_le_bytes(len);
    if len > MAX_HEADER_BYTES {
        return invalid(format!(
            "its header of {len} bytes is over the limit of {MAX_HEADER_BYTES}"
        ));
    }
    let mut text = vec![0; len as usize];
    source.read_exact(&mut text)?;
    Ok((Header::parse(&String::from_utf8_lossy(&text))?, (8 + width) as u64 + u64::from(len)))
}

/// Reads the one array of `source`, which has `len` bytes in all.
pub(super) fn read(source: &mut dyn Read, len: u64) -> io::Result<Array> {
    let (Header { stored, endian, by_columns, sizes }, header_len) = read_header(source)?;
    let needed =
        sizes.iter().fold(stored.size() as u64, |bytes, &size| bytes.saturating_mul(size as u64));
    match len.saturating_sub(header_len) {
        found if found < needed => {
            return invalid(format!(
                "the file is truncated: its shape {sizes:?} needs {needed} bytes of data, but it has {found}"
            ));
        }
        found if found > needed => {
            return invalid(format!(
                "it has more data than the {needed} bytes of its shape {sizes:?}; were several arrays saved to one file?"
            ));
        }
        _ => {}
    }
    let mut order = Axes::in_order(sizes.len());
    if by_columns {
        order.reverse();
    }
    let array = stored.read(source, &sizes.pick(&order), endian)?;
    Ok(array.view(array.layout.permuted(&order)))
}

pub(super) fn write(array: &Array, target: &mut dyn Write) -> io::Result<()> {
    /// NumPy starts the data on a multiple of this.
    const ALIGNMENT: usize = 64;
    if array.dtype() == DType::BF16 {
        return invalid("NumPy has no bf16; `cast` the tensor to f32");
    }
    let array = array.contiguous().or_else(|error| invalid(error.to_string()))?;
    let text = Header::text(array.dtype(), &array.sizes());
    let len = (MARK.len() + 4 + text.len() + 1).next_multiple_of(ALIGNMENT) - MARK.len() - 4;
    target.write_all(&[MARK.as_slice(), &[1, 0], &(len as u16).to_le_bytes()].concat())?;
    writeln!(target, "{text:<0$}", len - 1)?;
    bytes::write(&array, target, Endian::Little)
}
