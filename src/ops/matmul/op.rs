//! Matrix products.

use super::{few_rows, gemm};
use crate::graph::Op;
use crate::kernels::gemm::Groups;
use crate::kernels::gemm::epilogue::Epilogue;
use crate::kernels::gemm::gemv::{combine_rows, dot_rows};
use crate::kernels::gemm::general::{General, add_product};
use crate::kernels::gemm::packing::Matrix;
use crate::shape::{MatMul, Shape};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, threads, trace,
    uses_own_buffers, with_float,
};
use crate::{DType, DynTensor, Element, Inexact, Result, Tensor};

/// `a * b`, for two matrices or two equal batches of them, plus a row if there is a third input.
#[derive(Debug)]
pub(crate) struct MatrixProduct;

fn multiply<E: General + Element>(
    a: Matrix<'_, E>,
    b: Matrix<'_, E>,
    bias: Option<&[E]>,
    out: &mut [E],
) -> Result<()> {
    let (m, k, n) = (a.rows, a.columns, b.columns);
    let is_line = |matrix: Matrix<'_, E>| matrix.rows == 1 && matrix.column_step == 1;
    let by_vector = match () {
        () if k == 0 => None,
        () if is_line(a) && b.row_step == 1 => Some((b.transposed(), a)),
        () if is_line(b.transposed()) && a.column_step == 1 && bias.is_none() => Some((a, b)),
        () => None,
    };
    if let Some((matrix, vector)) = by_vector {
        threads::for_each_chunk(out, 1, k / 2, |rows, out| {
            dot_rows(level(), matrix.row_range(rows), &vector.data[..k], out);
        });
        out.iter_mut().zip(bias.unwrap_or_default()).for_each(|(out, &bias)| *out += bias);
        return Ok(());
    }
    if is_line(a) && b.column_step == 1 {
        threads::for_each_chunk(out, 1, k / 2, |columns, out| {
            let epilogue = Epilogue::bias(bias.unwrap_or_default()).skip(columns.start, 0);
            combine_rows(level(), &a.data[..k], b.column_range(columns), epilogue, out);
        });
        return Ok(());
    }
    if E::DTYPE == DType::F32 && few_rows::suits(a, b) {
        return few_rows::product(a, b, bias.unwrap_or_default(), out);
    }
    // The microkernels read the lhs in place, so they need one of its axes to be contiguous.
    let suits_tiles =
        E::DTYPE == DType::F32 && (a.row_step.min(a.column_step) <= 1 || m.min(k) <= 1);
    // The general product allocates, and its bits depend on the CPU.
    if suits_tiles || uses_own_buffers() || trace::is_folding() {
        return gemm::product(a.into(), b, Groups::ONE, bias.unwrap_or_default(), out);
    }
    threads::for_each_chunk(out, n, gemm::cost(1, k, n), |rows, out| {
        match bias {
            Some(bias) => out.chunks_exact_mut(n).for_each(|row| row.copy_from_slice(bias)),
            None => out.fill(E::zero()),
        }
        add_product(a.row_range(rows), b, out);
    });
    Ok(())
}

impl Function for MatrixProduct {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::MatMul {})
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (a, b, bias) =
            (&inputs[0], &inputs[1], inputs.get(2).map(Array::contiguous).transpose()?);
        let rank = a.sizes().len();
        let (m, k, n) = (a.sizes()[rank - 2], a.sizes()[rank - 1], b.sizes()[rank - 1]);
        let mut out = Array::row_major(a.dtype(), &a.sizes().with(rank - 1, n))?;
        let [a_starts, b_starts] =
            [a, b].map(|side| side.layout.strided_index(&Axes::in_order(rank - 2)));
        let cost = gemm::cost(a_starts.len() * m, k, n);
        with_float!(a.dtype(), |E| threads::try_for_each(
            out.dense_mut::<E>().chunks_mut((m * n).max(1)).enumerate(),
            cost,
            |(index, out)| {
                let (a, b) =
                    (a.matrix(a_starts.at(index).step()), b.matrix(b_starts.at(index).step()));
                multiply(a, b, bias.as_ref().map(Array::dense), out)
            }
        ))?;
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let flip = |x: RawTensor| x.transpose(-1, -2);
        let product = |a, b| RawTensor::apply(Self, [a, b]);
        pass.give(0, |pass| product(g.clone(), flip(pass.input(1))?))?;
        pass.give(1, |pass| {
            // A linear layer's weight comes transposed. Its gradient should be stored as it is.
            let by_columns =
                matches!(*pass.input(1).array.layout.strides, [.., 1, step] if step > 1);
            match by_columns {
                true => flip(product(flip(g.clone())?, pass.input(0))?),
                false => product(flip(pass.input(0))?, g.clone()),
            }
        })?;
        pass.give(2, |pass| g.sum_keep(Axes::in_order(1))?.reshape(&pass.sizes(2)))
    }
}

impl RawTensor {
    pub(crate) fn matmul(self, other: Self) -> Result<Self> {
        if self.dtype().is_complex() {
            return self.complex_matmul(other);
        }
        let (a, b) = (self.sizes(), other.sizes());
        let (Some(&columns), &[rows] | &[.., rows, _]) = (a.last(), &*b) else {
            return self.refuse_with(&other, "matmul", "a scalar is not a matrix");
        };
        if columns != rows {
            let reason = format!("the first has {columns} columns, but the second has {rows} rows");
            return self.refuse_with(&other, "matmul", reason);
        }
        match (a.len(), b.len()) {
            (_, 1) => self.times_matrix(other.unsqueeze(1)?, None)?.squeeze(-1),
            (_, 2) => self.times_matrix(other, None),
            (1, _) => self.unsqueeze(0)?.matmul(other)?.squeeze(-2),
            _ => {
                let batch = self.common_batch(&other, "matmul")?;
                let stacked = |x: Self| {
                    let sizes = batch.followed_by(&x.sizes()[x.rank() - 2..]);
                    x.broadcast(&sizes)
                };
                Self::apply(MatrixProduct, [stacked(self)?, stacked(other)?])
            }
        }
    }

    /// The batch to which those of two tensors of matrices broadcast.
    pub(crate) fn common_batch(&self, other: &Self, op: &'static str) -> Result<Axes> {
        let rank = self.rank().max(other.rank());
        let size = |x: &Self, axis: usize| {
            (axis + x.rank()).checked_sub(rank).map_or(1, |axis| x.sizes()[axis])
        };
        let common = |axis| match (size(self, axis), size(other, axis)) {
            (1, size) | (size, 1) => Ok(size),
            (a, b) if a == b => Ok(a),
            (a, b) => self.refuse_with(other, op, format!("batches of {a} and {b} do not match")),
        };
        (0..rank - 2).map(common).collect()
    }

    /// `self * weightᵀ + bias`, over the last axis.
    pub(crate) fn linear(self, weight: Self, bias: Option<Self>) -> Result<Self> {
        let features = weight.sizes()[1];
        if self.sizes().last() != Some(&features) {
            return self.refuse_with(
                &weight,
                "linear",
                format!("the input's last axis must have {features} features"),
            );
        }
        self.times_matrix(weight.transpose(0, 1)?, bias)
    }

    /// One product, with all leading axes as its rows.
    fn times_matrix(self, matrix: Self, bias: Option<Self>) -> Result<Self> {
        let (sizes, last) = (self.sizes(), self.rank() - 1);
        let out = sizes.with(last, matrix.sizes()[1]);
        let rows = self.reshape(&[sizes[..last].iter().product(), sizes[last]])?;
        Self::apply(MatrixProduct, [rows, matrix].into_iter().chain(bias))?.reshape(&out)
    }
}

impl<E: Inexact> DynTensor<E> {
    /// The matrix product, as PyTorch's: vectors count as matrices, and batches broadcast.
    ///
    /// # Errors
    /// If the inner sizes differ, the batches do not broadcast, or one side is a scalar.
    #[doc(alias = "bmm", alias = "mm")]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.raw.clone().matmul(other.raw.clone()).map(Self::from_raw)
    }
}

impl<S: Shape, E: Inexact> Tensor<S, E> {
    /// The matrix product with a vector, a matrix, or a batch of matrices.
    ///
    /// One side may lack leading axes of the other's batch. To repeat an axis of size 1, `broadcast` it.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![8, 2, 3]>::ones();
    /// let y: Tensor<s![8, 2, 5]> = x.matmul(&Tensor::<s![3, 5]>::ones());
    /// assert_eq!(y.get([7, 1, 4]), 3.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes do not match.
    #[track_caller]
    #[doc(alias = "bmm", alias = "mm")]
    pub fn matmul<T: Shape>(&self, other: &Tensor<T, E>) -> Tensor<<S as MatMul<T>>::Out, E>
    where
        S: MatMul<T>,
    {
        let () = S::CHECK;
        // The type promises equal batches, so a `Dyn` size of 1 must not broadcast.
        let (a, b) = (self.raw(), other.raw());
        let mut batches = self.sizes().iter().rev().zip(other.sizes().iter().rev()).skip(2);
        Tensor::from_op(match batches.all(|(a, b)| a == b) {
            true => a.clone().matmul(b.clone()),
            false => {
                a.refuse_with(b, "matmul", "the batches must be equal; `broadcast` one of them")
            }
        })
    }
}
