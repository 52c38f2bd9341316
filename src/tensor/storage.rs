//! The memory behind tensors.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use half::{bf16, f16};
use num_complex::Complex;

use super::{DType, Stored, recycle, with_element};

/// A vector of any element type.
#[derive(Debug)]
pub enum Storage {
    F32(Vec<f32>),
    F64(Vec<f64>),
    F16(Vec<f16>),
    BF16(Vec<bf16>),
    I64(Vec<i64>),
    I32(Vec<i32>),
    I16(Vec<i16>),
    I8(Vec<i8>),
    U8(Vec<u8>),
    Bool(Vec<bool>),
    ComplexF32(Vec<Complex<f32>>),
    ComplexF64(Vec<Complex<f64>>),
}

/// The bytes of a cache line, and of the widest vector.
const LINE: usize = 64;

impl Storage {
    pub fn dtype(&self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::F16(_) => DType::F16,
            Self::BF16(_) => DType::BF16,
            Self::I64(_) => DType::I64,
            Self::I32(_) => DType::I32,
            Self::I16(_) => DType::I16,
            Self::I8(_) => DType::I8,
            Self::U8(_) => DType::U8,
            Self::Bool(_) => DType::Bool,
            Self::ComplexF32(_) => DType::ComplexF32,
            Self::ComplexF64(_) => DType::ComplexF64,
        }
    }

    pub fn len(&self) -> usize {
        with_element!(self.dtype(), |T| T::stored(self).len())
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.dtype().size()
    }
}

/// Shared storage, which is offered for reuse when its last tensor goes.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// `None` only while it is dropped. Dropping it by hand keeps that code out of every op.
    storage: ManuallyDrop<Option<Arc<Storage>>>,
    /// False for a user's vector: no op would ask for its size again.
    pub reusable: bool,
}

impl Buffer {
    pub fn of(storage: Storage) -> Self {
        Self { storage: ManuallyDrop::new(Some(Arc::new(storage))), reusable: false }
    }

    /// Room for `len` elements of unspecified value, and the offset at which they start.
    ///
    /// Unless they are few, they start on a cache line and have a spare one after them, so that
    /// kernels can read whole vectors to the end. `None` if there is not enough memory.
    pub fn allocate(dtype: DType, len: usize) -> Option<(Self, usize)> {
        let spare = if len > 16 { 2 * LINE / dtype.size() } else { 0 };
        let total = len.checked_add(spare)?;
        with_element!(dtype, |T| {
            let mut storage = match recycle::take(dtype, total) {
                Some(storage) => storage,
                None => {
                    let mut values = Vec::new();
                    values.try_reserve_exact(total).ok()?;
                    values.resize(total, T::default());
                    Arc::new(T::store(values))
                }
            };
            if cfg!(debug_assertions) {
                // An op that leaves an element unwritten must not get away with it in any test.
                let values = T::stored_mut(Arc::get_mut(&mut storage)?);
                values.fill(T::from_scalar(super::Scalar::Float(f64::NAN)));
            }
            let offset = T::stored(&storage).as_ptr().align_offset(LINE).min(spare / 2);
            Some((
                Self {
                    storage: ManuallyDrop::new(Some(storage)),
                    reusable: !recycle::is_bypassed(),
                },
                offset,
            ))
        })
    }

    #[inline]
    pub fn get(&self) -> &Storage {
        self.storage.as_ref().expect("it is not being dropped")
    }

    /// `None` if it is shared.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut Storage> {
        self.storage.as_mut().and_then(Arc::get_mut)
    }
}

impl Drop for Buffer {
    #[inline(never)]
    fn drop(&mut self) {
        let is_last = |own: &Arc<Storage>| self.reusable && Arc::strong_count(own) == 1;
        if let Some(storage) = self.storage.take().filter(is_last) {
            recycle::give(storage);
        }
    }
}
