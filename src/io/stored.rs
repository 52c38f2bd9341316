//! The element types of files, some of which tensors do not have.

use std::io::{self, BufReader, Read};

use super::bytes::{self, Endian};
use super::fault::{invalid, unsupported};
use crate::DType;
use crate::shape::MAX_RANK;
use crate::tensor::{Array, Axes, with_element};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stored {
    As(DType),
    /// They are read as the next wider type that tensors have.
    Unsigned {
        size: usize,
    },
}

impl Stored {
    pub const U16: Self = Self::Unsigned { size: 2 };
    pub const U32: Self = Self::Unsigned { size: 4 };
    pub const U64: Self = Self::Unsigned { size: 8 };

    pub fn size(self) -> usize {
        match self {
            Self::As(dtype) => dtype.size(),
            Self::Unsigned { size } => size,
        }
    }

    /// Reads a row-major array, which the caller has found `source` to be long enough for.
    pub fn read(self, source: &mut dyn Read, sizes: &[usize], endian: Endian) -> io::Result<Array> {
        let dtype = match self {
            Self::As(dtype) => dtype,
            Self::Unsigned { size: 2 } => DType::I32,
            Self::Unsigned { .. } => DType::I64,
        };
        let mut array =
            Array::row_major(dtype, &axes(sizes)?).or_else(|error| invalid(error.to_string()))?;
        // No op is likely to ask for its memory again.
        array.never_recycle();
        match self {
            Self::As(_) => bytes::read_into(&mut array, source, endian)?,
            Self::Unsigned { size } => {
                let source = &mut source.take((array.len() * size) as u64);
                read_widened(&mut array, source, size, endian)?;
            }
        }
        Ok(array)
    }
}

pub fn axes(sizes: &[usize]) -> io::Result<Axes> {
    match sizes.len() {
        0..=MAX_RANK => Ok(sizes.iter().copied().collect()),
        rank => unsupported(format!("it has {rank} axes, and the most is {MAX_RANK}")),
    }
}

fn read_widened(
    array: &mut Array,
    source: &mut dyn Read,
    size: usize,
    endian: Endian,
) -> io::Result<()> {
    let mut source = BufReader::new(source);
    with_element!(array.dtype(), [(I32, i32), (I64, i64)], |T| for out in array.dense_mut::<T>() {
        let mut bytes = [0; 8];
        source.read_exact(&mut bytes[..size])?;
        if endian == Endian::Big {
            bytes[..size].reverse();
        }
        let value = u64::from_le_bytes(bytes);
        *out = T::try_from(value)
            .or_else(|_| unsupported(format!("it holds {value}, which is too large for i64")))?;
    });
    Ok(())
}
