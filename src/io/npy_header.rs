//! The header of a NumPy array: `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.

use std::io;

use super::bytes::Endian;
use super::fault::unsupported;
use super::stored::{Stored, axes};
use crate::DType;
use crate::tensor::Axes;

const CODES: [(&str, DType); 11] = [
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("b1", DType::Bool),
    ("c8", DType::ComplexF32),
    ("c16", DType::ComplexF64),
];

fn stored(code: &str) -> io::Result<Stored> {
    if let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) {
        return Ok(Stored::As(dtype));
    }
    let kind = match code.as_bytes() {
        [b'u', size @ (b'2' | b'4' | b'8')] => {
            return Ok(Stored::Unsigned { size: usize::from(size - b'0') });
        }
        [b'O', ..] => "pickled Python objects, as a ragged list or a dict becomes",
        [b'U' | b'S', ..] => "strings",
        [b'M' | b'm', ..] => "dates or times",
        _ => "elements of another type",
    };
    unsupported(format!("it holds {kind} ({code:?}), which a tensor cannot"))
}

#[derive(Debug)]
pub struct Header {
    pub stored: Stored,
    pub endian: Endian,
    /// Fortran's order: the first axis varies fastest.
    pub by_columns: bool,
    pub sizes: Axes,
}

impl Header {
    pub fn parse(text: &str) -> io::Result<Self> {
        let text = text.replace('"', "'").replace(char::is_whitespace, "");
        let damaged = |key: &str| {
            io::Error::new(
                io::ErrorKind::InvalidData,
                format!("its header is damaged: it has no valid '{key}'"),
            )
        };
        let after = |key: &str| {
            text.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(|| damaged(key))
        };
        let between = |key: &str, open: char, close: char| {
            let inside = after(key)?.strip_prefix(open).and_then(|rest| rest.split_once(close));
            inside.map(|(inside, _)| inside).ok_or_else(|| damaged(key))
        };

        if after("descr")?.starts_with('[') {
            return unsupported(
                "it holds records with named fields; save each field as an array of its own",
            );
        }
        let descr = between("descr", '\'', '\'')?;
        let (endian, code) = match descr.split_at_checked(1) {
            Some(("<", code)) => (Endian::Little, code),
            Some((">", code)) => (Endian::Big, code),
            Some(("|" | "=", code)) => (Endian::NATIVE, code),
            _ => (Endian::NATIVE, descr),
        };
        let by_columns = match after("fortran_order")? {
            rest if rest.starts_with("True") => true,
            rest if rest.starts_with("False") => false,
            _ => return Err(damaged("fortran_order")),
        };
        // Python 2 wrote an `L` after each size.
        let sizes = between("shape", '(', ')')?
            .split_terminator(',')
            .map(|size| size.trim_end_matches('L').parse());
        let sizes: Vec<usize> = sizes.collect::<Result<_, _>>().map_err(|_| damaged("shape"))?;
        Ok(Self { stored: stored(code)?, endian, by_columns, sizes: axes(&sizes)? })
    }

    /// That of a little-endian, row-major array, as NumPy writes it. NumPy must have `dtype`.
    pub fn text(dtype: DType, sizes: &[usize]) -> String {
        let (code, _) =
            CODES.iter().find(|(_, known)| *known == dtype).expect("NumPy has the type");
        let order = if dtype.size() == 1 { '|' } else { '<' };
        let shape = match sizes {
            [only] => format!("{only},"),
            _ => sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
        };
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}")
    }
}
