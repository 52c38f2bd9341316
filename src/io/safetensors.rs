//! The safetensors format: the header's length in 8 bytes, a JSON header, and then the data.
//!
//! The `safetensors` crate reads, checks and writes the header. The data is streamed here, so that
//! a file is never in memory twice.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::bytes::{self, Endian};
use super::fault::{invalid, unsupported};
use super::stored::Stored::{self, As};
use super::{StateDict, atomic};
use crate::tensor::{Array, ranking, without_recycling};
use crate::{DType, Error, Result};

/// The format's own limit.
pub const MAX_HEADER_BYTES: u64 = 100_000_000;
const RESERVED_KEY: &str = "__metadata__";

const DTYPES: [(Stored, Dtype); 14] = [
    (As(DType::F32), Dtype::F32),
    (As(DType::F64), Dtype::F64),
    (As(DType::F16), Dtype::F16),
    (As(DType::BF16), Dtype::BF16),
    (As(DType::I64), Dtype::I64),
    (As(DType::I32), Dtype::I32),
    (As(DType::I8), Dtype::I8),
    (As(DType::U8), Dtype::U8),
    (As(DType::Bool), Dtype::BOOL),
    (As(DType::ComplexF32), Dtype::C64),
    (As(DType::I16), Dtype::I16),
    (Stored::U16, Dtype::U16),
    (Stored::U32, Dtype::U32),
    (Stored::U64, Dtype::U64),
];

/// The length of the header, if a file with this `start` is of this format.
pub fn header_len(start: &[u8]) -> Option<u64> {
    let (len, header) = start.split_first_chunk()?;
    let len = u64::from_le_bytes(*len);
    (b"{ \t\r\n".contains(header.first()?) && (1..=MAX_HEADER_BYTES).contains(&len)).then_some(len)
}

fn read_header(file: &mut BufReader<File>, header_len: u64) -> io::Result<Metadata> {
    let file_len = file.get_ref().metadata()?.len();
    let truncated = |needed: u64| {
        invalid(format!(
            "the file is truncated: it has {file_len} bytes, but needs {needed}; download or copy it again"
        ))
    };
    if file_len < 8 + header_len {
        return truncated(8 + header_len);
    }
    let mut header = vec![0; header_len as usize];
    file.seek(SeekFrom::Start(8))?;
    file.read_exact(&mut header)?;
    let metadata: Metadata = serde_json::from_slice(&header)
        .or_else(|error| invalid(format!("the safetensors header is damaged: {error}")))?;
    match (metadata.data_len() as u64).saturating_add(8 + header_len) {
        needed if needed > file_len => truncated(needed),
        needed if needed < file_len => invalid(format!(
            "the file has {file_len} bytes, but its header accounts for only {needed}"
        )),
        _ => Ok(metadata),
    }
}

pub fn read(file: File, header_len: u64) -> io::Result<StateDict> {
    let (mut file, mut state) = (BufReader::new(file), StateDict::new());
    let metadata = read_header(&mut file, header_len)?;
    // The header was checked to cover the data with no gap or overlap.
    let entries: Vec<_> = metadata.tensors().into_iter().collect();
    for index in ranking(entries.len(), |index| entries[index].1.data_offsets) {
        let (key, info) = &entries[index];
        let array = match DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype) {
            Some((stored, _)) => stored.read(&mut file, &info.shape, Endian::Little),
            None => unsupported(format!("it holds {}, which a tensor cannot", info.dtype)),
        };
        if array.is_err() {
            file.seek(SeekFrom::Start(8 + header_len + info.data_offsets.1 as u64))?;
        }
        state.add_from_file(key, array)?;
    }
    state.metadata_mut().extend(metadata.metadata().clone().into_iter().flatten());
    Ok(state)
}

fn header(
    entries: &[(&String, &Array)],
    mut notes: BTreeMap<String, String>,
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut infos = Vec::new();
    let mut end = 0_usize;
    for &(key, array) in entries {
        if key == RESERVED_KEY {
            return Err(format!("the format reserves the key {RESERVED_KEY:?}").into());
        }
        let Some(&(_, dtype)) = DTYPES.iter().find(|(ours, _)| *ours == As(array.dtype())) else {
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
    notes.entry("format".to_owned()).or_insert_with(|| "pt".to_owned());
    // The crate would write the notes in another order each time.
    let (notes, tensors) =
        (serde_json::to_string(&notes)?, serde_json::to_string(&Metadata::new(None, infos)?)?);
    let comma = if entries.is_empty() { "" } else { "," };
    let mut header = format!("{{{RESERVED_KEY:?}:{notes}{comma}{}", &tensors[1..]).into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(format!("the header would be over {MAX_HEADER_BYTES} bytes").into());
    }
    Ok(header)
}

pub fn write(path: &Path, state: &StateDict) -> Result<()> {
    state.check_whole(path)?;
    // Widest elements first, so that every tensor is aligned for readers that map the file.
    let entries: Vec<_> = state.arrays.iter().collect();
    let order = ranking(entries.len(), |index| Reverse(entries[index].1.dtype().size()));
    let entries: Vec<_> = order.into_iter().map(|index| entries[index]).collect();
    let header = header(&entries, state.notes())
        .map_err(|error| Error::format(path, format!("cannot be saved: {error}")))?;
    let saved = atomic::replace(path, |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        entries.iter().try_for_each(|(_, array)| {
            without_recycling(|| {
                bytes::write(&array.contiguous().map_err(io::Error::other)?, file, Endian::Little)
            })
        })
    });
    saved.map_err(Error::io(path))
}
