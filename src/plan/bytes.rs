//! Aligned memory on the heap, and arrays as bytes.

use std::ops::{Deref, DerefMut};

use crate::io::bytes::{Endian, read_into, write};
use crate::tensor::Array;
use crate::{DType, Error, Result};

const ALIGNMENT: usize = 64;

/// Bytes that start on a cache line.
#[derive(Debug, Default)]
pub struct Bytes {
    memory: Vec<u8>,
    start: usize,
}

impl Bytes {
    pub fn zeros(len: usize) -> Result<Self> {
        let mut memory = Vec::new();
        memory
            .try_reserve_exact(len.saturating_add(ALIGNMENT))
            .map_err(|_| Error::too_large(&[len]))?;
        let start = (memory.as_ptr() as usize).wrapping_neg() % ALIGNMENT;
        memory.resize(start + len, 0);
        Ok(Self { memory, start })
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::zeros(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }

    /// The elements of a dense array, in their order in memory.
    pub fn of_array(array: &Array) -> Result<Self> {
        let mut bytes = Self::zeros(array.len() * array.dtype().size())?;
        store(array, &mut bytes);
        Ok(bytes)
    }
}

/// Writes a dense array to the start of `out`.
pub fn store(array: &Array, mut out: &mut [u8]) {
    write(array, &mut out, Endian::NATIVE).expect("there is room for the array");
}

/// A row-major array from the start of `bytes`.
pub fn load(dtype: DType, sizes: &[usize], mut bytes: &[u8]) -> Result<Array> {
    let mut array = Array::row_major(dtype, sizes)?;
    read_into(&mut array, &mut bytes, Endian::NATIVE).expect("the bytes hold the array");
    Ok(array)
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

impl DerefMut for Bytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }
}
