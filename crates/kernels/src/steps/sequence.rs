//! The steps of recurrent layers and of attention, and the normalisation between them.

use shapewise_macros::{Source, step};

use super::{Context, RnnLayer, StridedIndex};
use crate::attention::{Head, scratch_len};
use crate::gemm::packing::Matrix;
use crate::norm::layer_norm::{Rows, normalise};
use crate::rnn::{Given, unroll};

#[derive(Clone, Copy, Debug, Source)]
pub struct LayerNorm {
    pub len: usize,
    pub centred: bool,
}

#[step(unit = self.len, cost = len.saturating_mul(2))]
impl LayerNorm {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        eps: &[f32],
        weight: &[f32],
        bias: &[f32],
        out: &mut [f32],
    ) {
        let rows = Rows { len: self.len, centred: self.centred, eps: eps[0], weight };
        normalise(context.level, rows, bias, &x[context.start..], out);
    }
}

#[step(unit = self.len(self.cell.states()), cost = self.cost_of(len))]
impl RnnLayer {
    /// Inlined, so that emitted code links only its own cell.
    #[inline(always)]
    pub fn run(
        &self,
        context: Context,
        sums: &[f32],
        weight: &[f32],
        bias: &[f32],
        start: &[f32],
        out: &mut [f32],
    ) {
        let given = self.share(context, Given { sums, weight, scales: &[], bias, start });
        unroll(context.level, self, given, out, &mut []);
    }

    /// What is `given` for the sequences from the context's first on.
    #[inline(always)]
    pub(super) fn share<'a, W>(
        &self,
        context: Context,
        given: Given<'a, f32, W>,
    ) -> Given<'a, f32, W> {
        let first = context.start / self.len(self.cell.states());
        let sums = &given.sums[first * self.len(self.cell.gates())..];
        Given { sums, start: &given.start[first * self.cell.states() * self.hidden..], ..given }
    }

    /// About how long `len` elements of its output take.
    #[cfg(feature = "std")]
    pub(super) fn cost_of(&self, len: usize) -> usize {
        super::gemm_cost(len / self.cell.states(), self.cell.gates() * self.hidden)
    }
}

/// Matrices of one size that begin at `starts`.
#[derive(Clone, Copy, Debug, Source)]
pub struct Stack {
    pub starts: StridedIndex,
    pub rows: usize,
    pub columns: usize,
    pub row_step: usize,
    pub column_step: usize,
}

impl Stack {
    pub fn matrix<'a, E>(&self, data: &'a [E], index: usize) -> Matrix<'a, E> {
        let Self { rows, columns, row_step, column_step, .. } = *self;
        Matrix {
            data: data.get(self.starts.at(index).step()..).unwrap_or_default(),
            rows,
            columns,
            row_step,
            column_step,
        }
    }
}

/// In its output, each head's result is followed by that head's scratch.
#[derive(Clone, Copy, Debug, Source)]
pub struct Attention {
    /// The queries, keys, values and bias.
    pub stacks: [Stack; 4],
    pub causal: bool,
}

#[step(unit = self.lens().iter().sum(), cost = self.multiply_adds() / super::MULTIPLY_ADDS_PER_COPY)]
impl Attention {
    /// The elements of one head's result, and of its scratch.
    pub fn lens(&self) -> [usize; 2] {
        let [queries, keys, values, _] = &self.stacks;
        [
            queries.rows * values.columns,
            scratch_len([queries.rows, keys.rows], [keys.columns, values.columns]),
        ]
    }

    pub fn multiply_adds(&self) -> usize {
        let [queries, keys, values, _] = &self.stacks;
        let per_query = keys.rows.saturating_mul(keys.columns + values.columns);
        (queries.starts.len() * queries.rows).saturating_mul(per_query)
    }

    pub fn head<'a, E>(&self, data: [&'a [E]; 4], scale: E, index: usize) -> Head<'a, E> {
        let [queries, keys, values, bias] =
            core::array::from_fn(|side| self.stacks[side].matrix(data[side], index));
        Head { queries, keys, values, bias, scale, causal: self.causal }
    }

    pub fn run(
        &self,
        context: Context,
        queries: &[f32],
        keys: &[f32],
        values: &[f32],
        bias: &[f32],
        scale: &[f32],
        out: &mut [f32],
    ) {
        let [result, scratch] = self.lens();
        for (index, out) in
            context.items(out, result + scratch).zip(out.chunks_exact_mut(result + scratch))
        {
            let (out, scratch) = out.split_at_mut(result);
            self.head([queries, keys, values, bias], scale[0], index).attend(
                context.level,
                scratch,
                out,
            );
        }
    }
}
