//! The steps of recurrent layers and of attention, and the normalisation between them.

use super::{Context, Sequences, Walk};
use crate::attention::{Head, scratch_len};
use crate::gemm::packing::Matrix;
use crate::gemm::weight_only::Weight;
use crate::norm::layer_norm::{Rows, normalise};
use crate::rnn::Given;

#[derive(Clone, Copy, Debug)]
pub struct RowNorm {
    pub len: usize,
    pub centred: bool,
}

impl RowNorm {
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

impl Sequences {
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
        self.run_on(context, Given { sums, weight, scales: &[], bias, start }, out);
    }

    #[inline(always)]
    pub(super) fn run_on(
        &self,
        context: Context,
        given: Given<'_, f32, impl Weight<f32>>,
        out: &mut [f32],
    ) {
        let first = context.start / self.len(self.cell.states());
        let (sums, start) = (
            &given.sums[first * self.len(self.cell.gates())..],
            &given.start[first * self.cell.states() * self.hidden..],
        );
        self.forward(context.level, Given { sums, start, ..given }, out, &mut []);
    }
}

/// Matrices of one size that begin at `starts`.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    pub starts: Walk,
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
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// The queries, keys, values and bias.
    pub stacks: [Stack; 4],
    pub causal: bool,
}

impl Attention {
    /// The elements of one head's result, and of its scratch.
    pub fn lens(&self) -> [usize; 2] {
        let [queries, keys, values, _] = &self.stacks;
        [
            queries.rows * values.columns,
            scratch_len([queries.rows, keys.rows], [keys.columns, values.columns]),
        ]
    }

    pub fn head<'a, E>(&self, data: [&'a [E]; 4], scale: E, index: usize) -> Head<'a, E> {
        let [queries, keys, values, bias] =
            core::array::from_fn(|side| self.stacks[side].matrix(data[side], index));
        Head { queries, keys, values, bias, scale, causal: self.causal }
    }

    #[expect(clippy::too_many_arguments, reason = "a step takes each of its arguments on its own")]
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
