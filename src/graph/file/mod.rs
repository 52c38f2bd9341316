//! Plan files: a header, a graph in its text form, the graph's data, and a checksum. `docs/plan-files.md` has the format.

pub mod attribute;
#[cfg(test)]
mod tests;
pub mod text;

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::{CrcReader, CrcWriter};

use super::{Graph, Op, TensorType};
use crate::io::bytes::{Endian, read_into, write as write_array};
use crate::io::{atomic, build_inputs};
use crate::tensor::Array;
use crate::{DType, Error, Result};

/// As in PNG, the first and the last byte show a transfer that changed bits or line ends.
const MAGIC: &[u8; 8] = b"\x89SWPLAN\n";
const VERSION: u32 = 1;
/// The magic, the version, the text's length and the file's.
const HEADER: u64 = 8 + 4 + 8 + 8;
const CHECKSUM: u64 = 4;
const LONGEST_TEXT: u64 = 256 << 20;

/// Gives the data of each number, so that only one piece need be in memory at a time.
pub type Data<'a> = &'a dyn Fn(usize) -> Result<Array>;

/// Writes `graph`, of whose own data only the types are read.
pub fn save(graph: &Graph, data: Data<'_>, path: &Path) -> Result<()> {
    if let Some(node) =
        graph.nodes.iter().find(|node| matches!(node.op, Op::Custom { .. } | Op::Training { .. }))
    {
        return Err(Error::op(
            "save",
            &[],
            format!("`{}` is computed by code that a plan file cannot hold", node.name()),
        ));
    }
    atomic::replace(path, |file| write(graph, data, file)).map_err(Error::io(path))
}

pub fn write(graph: &Graph, data: Data<'_>, to: &mut dyn Write) -> io::Result<()> {
    let (text, mut to) = (graph.to_string(), CrcWriter::new(to));
    if text.len() as u64 > LONGEST_TEXT {
        return Err(io::Error::other(format!(
            "the graph is over the limit of {LONGEST_TEXT} bytes"
        )));
    }
    let nibbles = graph.nibbles();
    let stored = |(own, &is_nibbles): (&Array, &bool)| if is_nibbles { own.len().div_ceil(2) } else { TensorType::of(own).bytes() } as u64;
    let bytes: u64 = graph.data.iter().zip(&nibbles).map(stored).sum();
    let lengths =
        [text.len() as u64, HEADER + text.len() as u64 + bytes + CHECKSUM].map(u64::to_le_bytes);
    [MAGIC, &VERSION.to_le_bytes()[..], lengths.as_flattened(), text.as_bytes()]
        .iter()
        .try_for_each(|part| to.write_all(part))?;
    for (index, is_nibbles) in nibbles.into_iter().enumerate() {
        let array = data(index).map_err(io::Error::other)?;
        if is_nibbles {
            let pair = |pair: &[u8]| pair[0] & 15 | pair.get(1).map_or(0, |high| high << 4);
            to.write_all(&Vec::from_iter(array.bytes().chunks(2).map(pair)))?;
        } else {
            write_array(&array, &mut to, Endian::Little)?;
        }
    }
    let checksum = to.crc().sum();
    to.write_all(&checksum.to_le_bytes())
}

/// Fails if a file of so many bytes is too large to read.
pub type Limit<'a> = &'a dyn Fn(usize) -> Result<()>;

pub fn load(path: &Path, limit: Limit<'_>) -> Result<Graph> {
    build_inputs::note(path);
    read(&mut std::fs::File::open(path).map_err(Error::io(path))?, path, limit)
}

pub fn read(file: &mut (impl Read + Seek), path: &Path, limit: Limit<'_>) -> Result<Graph> {
    let (io, refuse) = (Error::io(path), |reason: String| Err(Error::format(path, reason)));
    let mut header = Vec::new();
    file.take(HEADER).read_to_end(&mut header).map_err(&io)?;
    if header.is_empty() || !header.iter().zip(MAGIC).all(|(own, magic)| own == magic) {
        return refuse("it is not a plan file, as `Plan::save` writes them".to_owned());
    }
    let len = file.seek(SeekFrom::End(0)).map_err(&io)?;
    if len < HEADER + CHECKSUM {
        return refuse(format!("it is truncated: it has only {len} bytes"));
    }
    let number =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let [version, text_len, declared] = [8..12, 12..20, 20..28].map(|range| number(&header[range]));
    if version != u64::from(VERSION) {
        return refuse(format!(
            "it has format {version}, and this version of shapewise reads format {VERSION}: it is from a newer one, or damaged"
        ));
    }
    if len != declared {
        let what = if len < declared { "truncated" } else { "damaged" };
        return refuse(format!("it is {what}: it has {len} bytes, and its header says {declared}"));
    }
    limit(len.try_into().unwrap_or(usize::MAX))?;

    // Damage is found before any of it is believed.
    file.rewind().map_err(&io)?;
    let (mut body, mut stored) =
        (CrcReader::new(file.take(len - CHECKSUM)), [0; CHECKSUM as usize]);
    io::copy(&mut body, &mut io::sink()).map_err(&io)?;
    let checksum = body.crc().sum();
    file.read_exact(&mut stored).map_err(&io)?;
    if checksum.to_le_bytes() != stored {
        return refuse("it is damaged: its checksum does not match".to_owned());
    }
    let Some(mut left) =
        (len - HEADER - CHECKSUM).checked_sub(text_len).filter(|_| text_len <= LONGEST_TEXT)
    else {
        return refuse(format!(
            "its graph of {text_len} bytes is longer than the file, or than the limit of {LONGEST_TEXT}"
        ));
    };

    file.seek(SeekFrom::Start(HEADER)).map_err(&io)?;
    let (mut file, mut text) = (io::BufReader::new(file), String::new());
    (&mut file).take(text_len).read_to_string(&mut text).map_err(&io)?;
    let mut data = |declared: Option<DType>, len: usize| {
        let (dtype, stored) = declared.map_or((DType::I8, len.div_ceil(2)), |dtype| (dtype, len));
        left = left
            .checked_sub((stored * dtype.size()) as u64)
            .ok_or("the file has less data than that")?;
        let mut array = Array::row_major(dtype, &[stored]).map_err(|error| error.to_string())?;
        read_into(&mut array, &mut file, Endian::Little).map_err(|error| error.to_string())?;
        let halves = |bytes: &[i8]| {
            Array::from_vec(Vec::from_iter(
                (0..len).map(|at| bytes[at / 2] << (4 - at % 2 * 4) >> 4),
            ))
        };
        Ok(if declared.is_some() { array } else { halves(array.dense()) })
    };
    match text::parse(&text, &mut data) {
        Ok(graph) if left == 0 => Ok(graph),
        Ok(_) => refuse(format!("it has {left} bytes of data that its graph does not declare")),
        Err(reason) => refuse(reason),
    }
}
