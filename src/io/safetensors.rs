//! The safetensors format: the header's length in 8 bytes, a JSON header, and then the data.
//!
//! The `safetensors` crate reads, checks and writes the header. The data is streamed here, so that
//! a file is never in memory twice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::atomic;
use super::bytes::{self, Endian};
use crate::shape::MAX_RANK;
use crate::tensor::{Array, ranking};
use crate::{DType, Error, Result};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const RESERVED_KEY: &str = "__metadata__";

const DTYPES: [(DType, Dtype); 10] = [
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I64, Dtype::I64),
    (DType::I32, Dtype::I32),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
    (DType::ComplexF32, Dtype::C64),
];

/// What a file that starts with these bytes is instead, and what to do about it.
fn other_format(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty; download or copy it again",
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "it is a zip or pickle file, as `torch.save` writes; save the state dict with `safetensors.torch.save_file` instead"
        }
        _ if start.starts_with(b"version h") => {
            "it is a Git LFS pointer; `git lfs pull` fetches the real file"
        }
        _ if start
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(start)
            .trim_ascii_start()
            .starts_with(b"<") =>
        {
            "it is an HTML page, perhaps a server's error; download the file again"
        }
        _ if start.starts_with(b"{\"") || start.starts_with(b"Entry not found") => {
            "it is JSON or text, perhaps a server's error; download the file again"
        }
        _ if start.len() < 9 => "it is truncated within its first bytes; download or copy it again",
        _ => "it does not start with a safetensors header",
    }
}

fn read_header(path: &Path, file: &mut impl Read, file_len: u64) -> Result<Metadata> {
    let truncated = |needed: u64| {
        Error::format(
            path,
            format!(
                "the file is truncated: it has {file_len} bytes, but needs {needed}; download or copy it again"
            ),
        )
    };
    let mut header = Vec::new();
    file.take(9).read_to_end(&mut header).map_err(Error::io(path))?;
    let header_len = match header.split_first_chunk() {
        Some((len, b"{")) if (1..=MAX_HEADER_BYTES).contains(&u64::from_le_bytes(*len)) => {
            u64::from_le_bytes(*len)
        }
        _ => {
            // A page may start with blank lines.
            file.take(256).read_to_end(&mut header).map_err(Error::io(path))?;
            return Err(Error::format(
                path,
                format!("this is not a safetensors file: {}", other_format(&header)),
            ));
        }
    };
    if file_len < 8 + header_len {
        return Err(truncated(8 + header_len));
    }
    file.take(header_len - 1).read_to_end(&mut header).map_err(Error::io(path))?;
    let metadata: Metadata = serde_json::from_slice(&header[8..]).map_err(|error| {
        Error::format(path, format!("the safetensors header is damaged: {error}"))
    })?;
    match (metadata.data_len() as u64).saturating_add(8 + header_len) {
        needed if needed > file_len => Err(truncated(needed)),
        needed if needed < file_len => Err(Error::format(
            path,
            format!("the file has {file_len} bytes, but its header accounts for only {needed}"),
        )),
        _ => Ok(metadata),
    }
}

/// The tensors, and the notes in the header.
pub fn read(path: &Path) -> Result<(BTreeMap<String, Array>, BTreeMap<String, String>)> {
    let file = File::open(path).map_err(Error::io(path))?;
    let file_len = file.metadata().map_err(Error::io(path))?.len();
    let mut file = BufReader::new(file);
    let metadata = read_header(path, &mut file, file_len)?;

    let mut entries = Vec::new();
    for (key, info) in metadata.tensors() {
        let refuse = |reason| Err(Error::format(path, format!("{key:?} {reason}")));
        match DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype) {
            None => {
                return refuse(format!(
                    "holds {}, which is not a supported element type",
                    info.dtype
                ));
            }
            Some(_) if info.shape.len() > MAX_RANK => {
                return refuse(format!(
                    "has {} axes, and the most is {MAX_RANK}",
                    info.shape.len()
                ));
            }
            Some(&(dtype, _)) => entries.push((key, dtype, info)),
        }
    }
    // The header was checked to cover the data with no gap or overlap.
    let (mut arrays, mut notes) = (BTreeMap::new(), BTreeMap::new());
    for index in ranking(entries.len(), |index| entries[index].2.data_offsets) {
        let (key, dtype, info) = &entries[index];
        let mut array = Array::row_major(*dtype, &info.shape)
            .map_err(|error| Error::format(path, format!("{key:?}: {error}")))?;
        bytes::read_into(&mut array, &mut file, Endian::Little).map_err(Error::io(path))?;
        arrays.insert(key.clone(), array);
    }
    notes.extend(metadata.metadata().clone().into_iter().flatten());
    Ok((arrays, notes))
}

fn header(entries: &[(&String, &Array)]) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut infos = Vec::new();
    let mut end = 0_usize;
    for &(key, array) in entries {
        if key == RESERVED_KEY {
            return Err(format!("the format reserves the key {RESERVED_KEY:?}").into());
        }
        let Some(&(_, dtype)) = DTYPES.iter().find(|(ours, _)| *ours == array.dtype()) else {
            return Err(format!(
                "{key:?} holds {}, which the format lacks; use `save_npz`",
                array.dtype()
            )
            .into());
        };
        let start = end;
        end = end
            .checked_add(array.len() * array.dtype().size())
            .ok_or("the tensors are too large")?;
        infos.push((
            key.clone(),
            TensorInfo { dtype, shape: array.sizes().to_vec(), data_offsets: (start, end) },
        ));
    }
    // Hugging Face's loaders look for this mark of PyTorch's conventions.
    let notes = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let mut header = serde_json::to_vec(&Metadata::new(Some(notes), infos)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(format!("the header would be over {MAX_HEADER_BYTES} bytes").into());
    }
    Ok(header)
}

pub fn write(path: &Path, arrays: &BTreeMap<String, Array>) -> Result<()> {
    // Widest elements first, so that every tensor is aligned for readers that map the file.
    let entries: Vec<_> = arrays.iter().collect();
    let order = ranking(entries.len(), |index| Reverse(entries[index].1.dtype().size()));
    let entries: Vec<_> = order.into_iter().map(|index| entries[index]).collect();
    let header = header(&entries)
        .map_err(|error| Error::format(path, format!("cannot be saved: {error}")))?;
    let saved = atomic::replace(path, |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        entries.iter().try_for_each(|(_, array)| {
            bytes::write(&array.contiguous().map_err(std::io::Error::other)?, file, Endian::Little)
        })
    });
    saved.map_err(Error::io(path))
}
