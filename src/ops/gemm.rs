//! Packs and shares out the products of `matmul` and of convolutions.

use crate::kernel::finish::Finish;
use crate::kernel::panels::{Matrix, Panels, pack};
use crate::kernel::product::{Left, Part, Product, multiply};
use crate::kernel::reduce::{self, Fold};
use crate::simd::Real;
use crate::tensor::Array;
use crate::tensor::threads::{self, MULTIPLY_ADDS_PER_TOUCH};
use crate::tensor::trace::level;
use crate::{Element, Result};

/// The cost of an `m × k` by `k × n` product. Lanes that are not used cost as much as others.
pub fn cost(m: usize, k: usize, n: usize) -> usize {
    m.saturating_mul(k).saturating_mul(n.next_multiple_of(8)) / MULTIPLY_ADDS_PER_TOUCH
}

/// A matrix in a form that the tiles can read.
pub struct Packed<'a, E> {
    matrix: Matrix<'a, E>,
    copy: Option<Array>,
}

impl<'a, E: Real + Element> Packed<'a, E> {
    pub fn new(matrix: Matrix<'a, E>) -> Result<Self> {
        /// Columns per task: a whole number of strips at every level.
        const BAND: usize = 64;
        if Panels::in_place(matrix).is_some() {
            return Ok(Self { matrix, copy: None });
        }
        let len = Panels::<E>::packed_len(matrix.rows, matrix.columns);
        let mut copy = Array::row_major(E::DTYPE, &[len])?;
        threads::for_each(
            copy.dense_mut().chunks_mut((BAND * matrix.rows).max(1)).enumerate(),
            len,
            |(band, out)| {
                pack(
                    level(),
                    matrix.column_range(band * BAND..matrix.columns.min((band + 1) * BAND)),
                    out,
                );
            },
        );
        Ok(Self { matrix, copy: Some(copy) })
    }

    pub fn panels(&self) -> Panels<'_, E> {
        match &self.copy {
            Some(copy) => Panels::packed(copy.dense(), self.matrix.rows, self.matrix.columns),
            None => Panels::in_place(self.matrix).expect("it was not copied"),
        }
    }
}

/// Writes `left * right + bias` to rows of `out` that are `out_step` apart. `bias` may be empty.
pub fn product<E: Real + Element>(
    left: Left<'_, E>,
    right: Matrix<'_, E>,
    bias: &[E],
    out: &mut [E],
    out_step: usize,
) -> Result<()> {
    let (m, k, n) = (left.rows.len(), right.rows, right.columns);
    if m == 0 || n == 0 {
        return Ok(());
    }
    // With few rows and long sums, as in a weight's gradient, it is the sums that are split. Each
    // part of the right side is then packed by the thread that uses it, and stays in its cache.
    let parts = (k / m.max(192)).min(16);
    if parts >= 2 && out_step == n {
        let len = k.div_ceil(parts);
        let mut sums = Array::row_major(E::DTYPE, &[k.div_ceil(len), m * n])?;
        threads::try_for_each(
            sums.dense_mut().chunks_mut(m * n).enumerate(),
            cost(m, k, n),
            |(index, out)| {
                let depth = index * len..k.min((index + 1) * len);
                let right = Packed::new(right.row_range(depth.clone()))?;
                let product = Product {
                    left,
                    right: right.panels(),
                    finish: Finish::bias(if index == 0 { bias } else { &[] }),
                };
                multiply(level(), &product, Part { rows: 0..m, depth }, out, n);
                Ok(())
            },
        )?;
        reduce::columns(level(), Fold::Sum, sums.dense(), &mut out[..m * n]);
        return Ok(());
    }

    let right = Packed::new(right)?;
    let product = Product { left, right: right.panels(), finish: Finish::bias(bias) };
    // A whole number of tiles at every level.
    let rows = threads::share(m, cost(m, k, n)).next_multiple_of(24);
    threads::for_each(
        out.chunks_mut(rows * out_step).zip((0..m).step_by(rows)),
        cost(m, k, n),
        |(out, first)| {
            multiply(
                level(),
                &product,
                Part { rows: first..m.min(first + rows), depth: 0..k },
                out,
                out_step,
            );
        },
    );
    Ok(())
}
