//! Aligned memory on the heap, and arrays as bytes.

use std::ops::{Deref, DerefMut};

use crate::graph::TensorType;
use crate::io::bytes::{Endian, read_into};
use crate::kernels::layout::copy::gather;
use crate::runtime::{slice_of, slice_of_mut};
use crate::tensor::Array;
use crate::{Error, Result};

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
}

/// Evaluates `$code` with `$name` as a type of the size and alignment of `$dtype`, for what only moves elements.
macro_rules! with_size {
    ($dtype:expr, |$name:ident| $code:expr) => {
        $crate::tensor::with_element!(
            $dtype,
            [
                (F32, u32), (I32, u32), (F64, u64), (I64, u64), (F16, u16), (BF16, u16), (I16, u16),
                (I8, u8), (U8, u8), (Bool, u8), (ComplexF32, $crate::Complex<f32>), (ComplexF64, $crate::Complex<f64>)
            ],
            |$name| $code
        )
    };
}
pub(crate) use with_size;

/// Writes the elements of `array` to the start of `out`, dense in `order`. It allocates nothing.
pub fn copy_out(array: &Array, order: &[usize], out: &mut [u8]) {
    let (index, out) =
        (array.layout.strided_index(order), &mut out[..TensorType::of(array).bytes()]);
    with_size!(array.dtype(), |T| gather::<T>(
        slice_of(array.strided_bytes()),
        &index,
        0,
        slice_of_mut(out)
    ));
}

/// A row-major array from the start of `bytes`.
pub fn load(ty: TensorType, mut bytes: &[u8]) -> Result<Array> {
    let mut array = Array::row_major(ty.dtype, &ty.sizes)?;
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
