//! A tensor's values, without its history.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use super::storage::{Buffer, Storage};
use super::{Axes, DType, Element, Layout, Scalar, Stored, threads, with_element, with_float};
use crate::kernels::gemm::packing::Matrix;
use crate::kernels::layout::copy;
use crate::kernels::layout::strided::StridedIndex;
use crate::simd::Level;
use crate::{Error, Result};

/// A view of shared storage. It is written only while nothing else shares that storage.
#[derive(Clone, Debug)]
pub struct Array {
    buffer: Buffer,
    pub layout: Layout,
}

impl Array {
    /// A new array, dense in `order`, whose every element the caller must write.
    pub fn unwritten(dtype: DType, sizes: Axes, order: &[usize]) -> Result<Self> {
        let layout = Layout::dense(sizes, order)?;
        let (buffer, offset) =
            Buffer::allocate(dtype, layout.len()).ok_or_else(|| Error::too_large(&sizes))?;
        Ok(Self { buffer, layout: Layout { offset, ..layout } })
    }

    /// Fails if an array of `sizes` could not be allocated, and touches no memory.
    pub fn check_room(dtype: DType, sizes: Axes) -> Result<()> {
        /// Any system has this much, so it is not worth asking.
        const SURE: usize = 1 << 28;
        let bytes = Layout::row_major(sizes)?.len() * dtype.size();
        let mut trial = Vec::<u8>::new();
        let has_room = bytes <= SURE || trial.try_reserve_exact(bytes).is_ok();
        // An allocation that nothing uses may be optimised away.
        std::hint::black_box(trial);
        if has_room { Ok(()) } else { Err(Error::too_large(&sizes)) }
    }

    /// An unwritten row-major array.
    pub fn row_major(dtype: DType, sizes: &[usize]) -> Result<Self> {
        Self::unwritten(dtype, sizes.iter().copied().collect(), &Axes::in_order(sizes.len()))
    }

    /// Wraps `storage`, which has an element for each of `sizes`, in row-major order.
    pub fn from_storage(storage: Storage, sizes: Axes) -> Result<Self> {
        let layout = Layout::row_major(sizes)?;
        if storage.len() != layout.len() {
            let reason = format!(
                "the shape has {} elements, but {} were given",
                layout.len(),
                storage.len()
            );
            return Err(Error::op("from_vec", &[&sizes], reason));
        }
        Ok(Self { buffer: Buffer::of(storage), layout })
    }

    /// `values` as an array of one axis.
    pub fn from_vec<T: Element>(values: Vec<T>) -> Self {
        let layout = Layout {
            sizes: Axes::from_iter([values.len()]),
            strides: Axes::from_iter([1]),
            offset: 0,
        };
        Self { buffer: Buffer::of(T::store(values)), layout }
    }

    /// The elements in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.contiguous().map(|array| array.dense().to_vec())
    }

    /// One stored number that stands for every element.
    pub fn repeat(dtype: DType, value: Scalar, sizes: Axes) -> Result<Self> {
        let single = Self::row_major(dtype, &[])?.filled(value);
        Ok(single.view(single.layout.broadcast(sizes)?))
    }

    /// A new array with `value` in every element.
    pub fn filled(mut self, value: Scalar) -> Self {
        with_element!(self.dtype(), |T| self.dense_mut().fill(T::from_scalar(value)));
        self
    }

    pub fn zeroed(self) -> Self {
        self.filled(Scalar::Int(0))
    }

    pub fn view(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), layout }
    }

    pub fn dtype(&self) -> DType {
        self.buffer.get().dtype()
    }

    pub fn sizes(&self) -> Axes {
        self.layout.sizes
    }

    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// The storage from the first element on, to be read through the strides.
    pub fn strided<T: Element>(&self) -> &[T] {
        &T::stored(self.buffer.get())[self.layout.offset..]
    }

    /// The elements of a dense array, in their order in memory.
    pub fn dense<T: Element>(&self) -> &[T] {
        debug_assert!(self.layout.dense_order().is_some());
        &self.strided()[..self.len()]
    }

    /// [`strided`](Self::strided) as bytes.
    pub fn strided_bytes(&self) -> &[u8] {
        with_element!(self.dtype(), |T| bytemuck::cast_slice(self.strided::<T>()))
    }

    /// [`dense`](Self::dense) as bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.strided_bytes()[..self.len() * self.dtype().size()]
    }

    /// What tells its storage from all other that is alive.
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self.buffer.get()).addr()
    }

    /// What all views of its storage share. It has some elements too, as a later storage may get the same address.
    pub fn fingerprint(&self) -> u64 {
        let (storage, mut hasher) = (self.buffer.get(), DefaultHasher::new());
        (self.address(), storage.len()).hash(&mut hasher);
        with_element!(self.dtype(), |T| for &element in T::stored(storage).iter().take(8) {
            element.to_scalar().as_f64().to_bits().hash(&mut hasher);
        });
        hasher.finish()
    }

    /// Has its storage freed if this is the last view of it, and not kept for another op.
    pub fn never_recycle(&mut self) {
        self.buffer.reusable = false;
    }

    /// [`dense`](Self::dense) for writing.
    ///
    /// # Panics
    /// If the storage is shared.
    pub fn dense_mut<T: Element>(&mut self) -> &mut [T] {
        debug_assert!(self.layout.dense_order().is_some());
        let storage = self.buffer.get_mut().expect("only unshared storage is written");
        &mut T::stored_mut(storage)[self.layout.offset..][..self.layout.len()]
    }

    /// The storage of a dense array, unless it is shared or mostly holds other elements. This leaves the array unusable.
    pub fn take_vec<T: Element>(&mut self) -> Option<Vec<T>> {
        let (offset, len) = (self.layout.offset, self.len());
        let storage = self.buffer.get_mut().filter(|storage| storage.len() / 2 <= len)?;
        let mut values = std::mem::take(T::stored_mut(storage));
        values.truncate(offset + len);
        values.drain(..offset);
        self.never_recycle();
        Some(values)
    }

    pub fn is_unshared(&mut self) -> bool {
        self.buffer.get_mut().is_some()
    }

    /// Whether its storage can be written, and has room for `len` elements.
    pub fn can_hold(&mut self, len: usize) -> bool {
        self.layout.offset + len <= self.buffer.get().len() && self.is_unshared()
    }

    /// Copies the dense `other`, sizes and all, into storage that [can hold](Self::can_hold) it.
    pub fn overwrite(&mut self, other: &Self) {
        self.layout = Layout { offset: self.layout.offset, ..other.layout };
        with_element!(self.dtype(), |T| self.dense_mut::<T>().copy_from_slice(other.dense()));
    }

    /// The last two axes as a matrix, `offset` past the first element.
    pub fn matrix<T: Element>(&self, offset: usize) -> Matrix<'_, T> {
        let (&[.., rows, columns], &[.., row_step, column_step]) =
            (&*self.layout.sizes, &*self.layout.strides)
        else {
            unreachable!("a matrix has two axes")
        };
        Matrix {
            data: self.strided().get(offset..).unwrap_or_default(),
            rows,
            columns,
            row_step,
            column_step,
        }
    }

    /// The same values, dense in `order`: a copy only if they are not already.
    pub fn arranged(&self, order: &[usize]) -> Result<Self> {
        if self.layout.is_dense_in(order) { Ok(self.clone()) } else { self.copied(order) }
    }

    /// The same values in row-major order.
    pub fn contiguous(&self) -> Result<Self> {
        self.arranged(&Axes::in_order(self.sizes().len()))
    }

    /// A copy that is dense in `order`.
    pub fn copied(&self, order: &[usize]) -> Result<Self> {
        let mut out = Self::unwritten(self.dtype(), self.sizes(), order)?;
        if out.len() == 0 {
            return Ok(out);
        }
        let strided = self.layout.strided_index(order);
        if let (DType::F32 | DType::F64, [outer @ .., (rows, 1), (columns, column_step)]) =
            (self.dtype(), strided.loops())
            && (*rows).min(*columns) >= 4
        {
            let starts = StridedIndex::new(outer);
            with_float!(self.dtype(), |E| {
                let matrix = |index| Matrix::<E> {
                    data: &self.strided()[starts.at(index).step()..],
                    rows: *rows,
                    columns: *columns,
                    row_step: 1,
                    column_step: *column_step,
                };
                threads::for_each_item(
                    out.dense_mut(),
                    rows * columns,
                    rows * columns,
                    |index, out| {
                        copy::transpose(Level::best(), matrix(index), out, *columns);
                    },
                );
            });
        } else {
            let run = copy::short_run(&strided).unwrap_or(1);
            with_element!(self.dtype(), |T| threads::for_each_chunk(
                out.dense_mut::<T>(),
                run,
                run,
                |range, out| {
                    copy::gather(self.strided(), &strided, range.start * run, out);
                }
            ));
        }
        Ok(out)
    }

    /// The element at `index`, which must be in range.
    pub fn element<T: Element>(&self, index: &[usize]) -> &T {
        let offset: usize =
            index.iter().zip(&*self.layout.strides).map(|(index, stride)| index * stride).sum();
        &self.strided()[offset]
    }

    /// Whether every element is in `range`, which NaN never is.
    pub fn lies_within(&self, range: RangeInclusive<f64>) -> Result<bool> {
        let dense = self.arranged(&self.layout.order())?;
        Ok(with_element!(self.dtype(), |T| dense
            .dense::<T>()
            .iter()
            .all(|value| range.contains(&value.to_scalar().as_f64()))))
    }

    pub fn is_finite(&self) -> Result<bool> {
        self.lies_within(f64::MIN..=f64::MAX)
    }

    /// Whether both are the same view of the same storage.
    pub fn is_same(&self, other: &Self) -> bool {
        let (a, b) = (&self.layout, &other.layout);
        std::ptr::eq(self.buffer.get(), other.buffer.get())
            && (a.offset, a.sizes, a.strides) == (b.offset, b.sizes, b.strides)
    }

    pub fn scalar(&self, index: &[usize]) -> Scalar {
        with_element!(self.dtype(), |T| self.element::<T>(index).to_scalar())
    }
}
