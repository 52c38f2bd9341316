//! Packs and shares out the products of `matmul` and of convolutions.

use crate::kernels::gemm::epilogue::Epilogue;
use crate::kernels::gemm::packing::{Matrix, Panels, pack};
use crate::kernels::gemm::{Block, Gemm, Groups, Lhs, multiply_groups};
use crate::kernels::reduce::{self, Reduction};
use crate::simd::Real;
use crate::tensor::Array;
use crate::tensor::threads::{self, MULTIPLY_ADDS_PER_TOUCH};
use crate::tensor::trace::level;
use crate::{Element, Result};

/// The cost of an `m × k` by `k × n` product. Lanes that are not used cost as much as others.
pub fn cost(m: usize, k: usize, n: usize) -> usize {
    m.saturating_mul(k).saturating_mul(n.next_multiple_of(8)) / MULTIPLY_ADDS_PER_TOUCH
}

/// Into how many parts each sum is split. With few rows and long sums, as in a weight's gradient,
/// it is those that threads share.
pub fn parts(m: usize, k: usize) -> usize {
    (k / m.max(192)).clamp(1, 16)
}

/// A matrix in a form that the microkernels can read, with its columns in groups.
pub struct Packed<'a, E> {
    matrix: Matrix<'a, E>,
    /// The columns of a group.
    width: usize,
    copy: Option<Array>,
}

impl<'a, E: Real + Element> Packed<'a, E> {
    pub fn new(matrix: Matrix<'a, E>, groups: usize) -> Result<Self> {
        /// Columns per task: a whole number of strips at every level.
        const BAND: usize = 64;
        let width = matrix.columns / groups;
        if Panels::in_place(matrix.column_range(matrix.columns - width..matrix.columns)).is_some() {
            return Ok(Self { matrix, width, copy: None });
        }
        let len = Panels::<E>::packed_len(matrix.rows, width);
        let mut copy = Array::row_major(E::DTYPE, &[groups, len])?;
        // With groups, each is one task.
        let (band, band_len) = if groups == 1 { (BAND, BAND * matrix.rows) } else { (width, len) };
        threads::for_each(
            copy.dense_mut().chunks_mut(band_len.max(1)).enumerate(),
            groups * len,
            |(index, out)| {
                pack(
                    level(),
                    matrix.column_range(index * band..matrix.columns.min((index + 1) * band)),
                    out,
                );
            },
        );
        Ok(Self { matrix, width, copy: Some(copy) })
    }

    /// `matrix` as the rhs of a product with `lhs`.
    pub fn beside(lhs: &Lhs<'_, E>, matrix: Matrix<'a, E>, groups: usize) -> Result<Self> {
        if lhs.by_lane {
            Ok(Self { matrix, width: matrix.columns / groups, copy: None })
        } else {
            Self::new(matrix, groups)
        }
    }

    /// Those of the first group.
    pub fn panels(&self) -> Panels<'_, E> {
        let Matrix { data, rows, row_step, .. } = self.matrix;
        match &self.copy {
            Some(copy) => Panels::packed(copy.dense(), rows, self.width),
            None => Panels::by_rows(data, rows, self.width, row_step),
        }
    }
}

/// Writes `lhs * rhs + bias` to the rows of `out`. `bias` may be empty.
pub fn product<E: Real + Element>(
    lhs: Lhs<'_, E>,
    rhs: Matrix<'_, E>,
    groups: Groups,
    bias: &[E],
    out: &mut [E],
) -> Result<()> {
    let (m, k, n) = (lhs.rows.len(), rhs.rows, rhs.columns);
    if m == 0 || n == 0 {
        return Ok(());
    }
    let cost = cost(m, k, n / groups.count).saturating_mul(groups.count);
    // Each part of the rhs is packed by the thread that uses it, and stays in its cache.
    let parts = parts(m, k);
    if parts >= 2 {
        /// Terms at a time: few enough that both sides stay in the cache for all rows and groups.
        const BLOCK: usize = 256;
        let len = k.div_ceil(parts);
        let mut sums = Array::row_major(E::DTYPE, &[k.div_ceil(len), m * n])?;
        threads::try_for_each(
            sums.dense_mut().chunks_mut(m * n).enumerate(),
            cost,
            |(index, out)| {
                let (end, block) = (k.min((index + 1) * len), len.div_ceil(len.div_ceil(BLOCK)));
                let mut epilogue = Epilogue::bias(if index == 0 { bias } else { &[] });
                for start in (index * len..end).step_by(block) {
                    let depth = start..end.min(start + block);
                    let rhs = Packed::beside(&lhs, rhs.row_range(depth.clone()), groups.count)?;
                    let first = Gemm { lhs, rhs: rhs.panels(), epilogue };
                    multiply_groups(level(), &first, groups, Block { rows: 0..m, depth }, out);
                    epilogue = Epilogue::ADD_TO_OUTPUT;
                }
                Ok(())
            },
        )?;
        reduce::columns(level(), Reduction::Sum, sums.dense(), &mut out[..m * n]);
        return Ok(());
    }

    let rhs = Packed::beside(&lhs, rhs, groups.count)?;
    let gemm = Gemm { lhs, rhs: rhs.panels(), epilogue: Epilogue::bias(bias) };
    // A whole number of microkernels at every level.
    let rows = threads::share(m, cost).next_multiple_of(24);
    threads::for_each(out.chunks_mut(rows * n).zip((0..m).step_by(rows)), cost, |(out, first)| {
        multiply_groups(
            level(),
            &gemm,
            groups,
            Block { rows: first..m.min(first + rows), depth: 0..k },
            out,
        );
    });
    Ok(())
}
