//! Elements as bytes.

use std::io::{self, Read, Write};

use half::{bf16, f16};

use crate::Complex;
use crate::tensor::{Array, with_element};

/// Bytes converted at a time, so that no second copy of a tensor is needed.
const BLOCK: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    Little,
    Big,
}

impl Endian {
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

trait Bytes: Sized {
    fn read(bytes: &[u8], endian: Endian) -> Self;
    fn write(self, bytes: &mut [u8], endian: Endian);
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Bytes for $type {
            fn read(bytes: &[u8], endian: Endian) -> Self {
                let bytes = bytes.try_into().expect("the chunk is one element long");
                match endian {
                    Endian::Little => Self::from_le_bytes(bytes),
                    Endian::Big => Self::from_be_bytes(bytes),
                }
            }

            fn write(self, bytes: &mut [u8], endian: Endian) {
                bytes.copy_from_slice(&if endian == Endian::Big { self.to_be_bytes() } else { self.to_le_bytes() });
            }
        }
    )*};
}
numbers!(f32 f64 f16 bf16 i64 i32 i16 i8 u8);

impl<E: Bytes> Bytes for Complex<E> {
    fn read(bytes: &[u8], endian: Endian) -> Self {
        let (real, imaginary) = bytes.split_at(size_of::<E>());
        Self::new(E::read(real, endian), E::read(imaginary, endian))
    }

    fn write(self, bytes: &mut [u8], endian: Endian) {
        let (real, imaginary) = bytes.split_at_mut(size_of::<E>());
        self.re.write(real, endian);
        self.im.write(imaginary, endian);
    }
}

impl Bytes for bool {
    fn read(bytes: &[u8], _: Endian) -> Self {
        bytes[0] != 0
    }

    fn write(self, bytes: &mut [u8], _: Endian) {
        bytes[0] = self.into();
    }
}

/// Fills the dense `array` from `source`, in its order in memory.
pub fn read_into(array: &mut Array, source: &mut dyn Read, endian: Endian) -> io::Result<()> {
    let mut block = vec![0; BLOCK.min(array.len() * array.dtype().size())];
    with_element!(array.dtype(), |T| for values in
        array.dense_mut::<T>().chunks_mut(BLOCK / size_of::<T>())
    {
        let bytes = &mut block[..size_of_val(values)];
        source.read_exact(bytes)?;
        values
            .iter_mut()
            .zip(bytes.chunks_exact(size_of::<T>()))
            .for_each(|(value, bytes)| *value = T::read(bytes, endian));
    });
    Ok(())
}

/// Writes the dense `array` in its order in memory.
pub fn write(array: &Array, target: &mut dyn Write, endian: Endian) -> io::Result<()> {
    let mut block = vec![0; BLOCK.min(array.len() * array.dtype().size())];
    with_element!(
        array.dtype(),
        |T| for values in array.dense::<T>().chunks(BLOCK / size_of::<T>()) {
            let bytes = &mut block[..size_of_val(values)];
            values
                .iter()
                .zip(bytes.chunks_exact_mut(size_of::<T>()))
                .for_each(|(value, bytes)| value.write(bytes, endian));
            target.write_all(bytes)?;
        }
    );
    Ok(())
}
