//! Decompositions of square matrices, which faer computes in `f64`.

mod det;
mod eigen;
mod solve;

pub use eigen::Triangle;
use faer::MatRef;

use crate::tensor::{Array, Axes, RawTensor, no_grad};
use crate::{DType, DynTensor, Element, Error, Float, Result};

impl<E: Float> DynTensor<E> {
    /// The batch, and the size of each matrix.
    fn squares(&self, op: &'static str) -> Result<(Axes, usize)> {
        match self.matrices(op)? {
            (batch, [rows, columns]) if rows == columns => Ok((batch, rows)),
            _ => self.raw.refuse(op, "the matrices must be square"),
        }
    }
}

fn converted(x: Array, dtype: DType) -> Result<Array> {
    no_grad(|| RawTensor::from(x).cast(dtype))?.array.contiguous()
}

/// A batch of matrices as row-major `f64`.
struct Batch(Array);

impl Batch {
    fn new(x: &Array) -> Result<Self> {
        converted(x.clone(), DType::F64).map(Self)
    }

    fn matrix(&self, index: usize) -> MatRef<'_, f64> {
        let [.., rows, columns] = *self.0.sizes() else { unreachable!("a matrix has two axes") };
        MatRef::from_row_major_slice(
            &self.0.dense()[index * rows * columns..][..rows * columns],
            rows,
            columns,
        )
    }

    /// A tensor of `dtype` with an `item` for each matrix, which `write` fills or says what is wrong with.
    fn map<T: Element>(
        &self,
        op: &'static str,
        item: &[usize],
        dtype: DType,
        write: impl Fn(usize, &mut [T]) -> Result<(), &'static str>,
    ) -> Result<Array> {
        let sizes = self.0.sizes();
        let batch = &sizes[..sizes.len() - 2];
        let mut out = Array::row_major(T::DTYPE, &[batch, item].concat())?;
        for (index, out) in
            out.dense_mut().chunks_mut(item.iter().product::<usize>().max(1)).enumerate()
        {
            write(index, out).map_err(|fault| match batch {
                [] => Error::op(op, &[&sizes], format!("the matrix {fault}")),
                _ => Error::op(op, &[&sizes], format!("matrix {index} of the batch {fault}")),
            })?;
        }
        converted(out, dtype)
    }
}

fn write_by_rows<T: Copy>(matrix: MatRef<'_, T>, out: &mut [T]) {
    out.iter_mut()
        .enumerate()
        .for_each(|(at, out)| *out = matrix[(at / matrix.ncols(), at % matrix.ncols())]);
}

impl RawTensor {
    /// Each matrix transposed and, if it is complex, conjugated.
    fn adjoint(self) -> Result<Self> {
        self.transpose(-1, -2)?.conj()
    }
}
