//! The steps of recurrent layers and of attention, and the normalisation between them.

use shapewise_macros::{Source, step};

use super::lengths::count_of;
use super::{Context, RnnLayer, StridedIndex};
use crate::attention::{Head, scratch_len};
use crate::gemm::packing::Matrix;
use crate::norm::layer_norm::{Rows, normalise};
use crate::rnn::{Given, unroll};
use crate::simd::{Level, Real};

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

#[step(unit = self.len(self.cell.states()), grain = self.cell.states() * self.hidden, cost = self.cost_of(len))]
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
        unroll(context.level, &self.within(out), given, false, out);
    }

    /// The same layer with fewer steps, if `out` is only the start of a sequence.
    #[inline(always)]
    pub(super) fn within<T>(&self, out: &[T]) -> Self {
        Self { steps: self.steps.min(out.len() / (self.cell.states() * self.hidden)), ..*self }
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

#[derive(Clone, Copy, Debug, Source)]
pub struct Attention {
    /// The queries, keys, values and bias.
    pub stacks: [Stack; 4],
    pub causal: bool,
}

#[step(unit = self.lens()[0], cost = self.multiply_adds() / super::MULTIPLY_ADDS_PER_COPY)]
impl Attention {
    /// The elements of one head's result, and of its scratch.
    pub const fn lens(&self) -> [usize; 2] {
        let [queries, keys, values, _] = &self.stacks;
        [
            queries.rows * values.columns,
            scratch_len([queries.rows, keys.rows], [keys.columns, values.columns]),
        ]
    }

    pub const fn scratch_bytes(&self) -> usize {
        self.lens()[1] * size_of::<f32>()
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
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (len, scratch) =
            (self.lens()[0], super::slice_of_mut(&mut scratch[..self.scratch_bytes()]));
        for (index, out) in context.items(out, len).zip(out.chunks_exact_mut(len)) {
            self.head([queries, keys, values, bias], scale[0], index).attend(
                context.level,
                scratch,
                out,
            );
        }
    }
}

/// Attention of only the first queries to the first keys, such as those that a cache has. The other queries' rows are not written.
#[derive(Clone, Copy, Debug, Source)]
pub struct PartialAttention {
    pub whole: Attention,
    /// So many heads in a row share their keys and values.
    pub group: usize,
}

#[step(unit = self.whole.lens()[0], cost = len.saturating_mul(16))]
impl PartialAttention {
    pub const fn scratch_bytes(&self) -> usize {
        self.whole.scratch_bytes()
    }

    /// Writes the heads from the `first` on. `counts` are those of the queries and the keys.
    pub fn attend<E: Real>(
        &self,
        level: Level,
        data: [&[E]; 4],
        scale: E,
        counts: [&[i64]; 2],
        first: usize,
        scratch: &mut [E],
        out: &mut [E],
    ) {
        let [all_queries, all_keys, all_values, _] = &self.whole.stacks;
        let (queries, keys) =
            (count_of(counts[0], all_queries.rows), count_of(counts[1], all_keys.rows));
        for (index, out) in (first..).zip(out.chunks_exact_mut(self.whole.lens()[0])) {
            let (own, out) =
                (self.whole.head(data, scale, index), &mut out[..queries * all_values.columns]);
            let shared = |stack: &Stack, data| Matrix {
                rows: keys,
                ..stack.matrix(data, index / self.group)
            };
            let head = Head {
                queries: Matrix { rows: queries, ..own.queries },
                keys: shared(all_keys, data[1]),
                values: shared(all_values, data[2]),
                ..own
            };
            if queries.min(keys) > 0 {
                head.attend(level, scratch, out)
            } else {
                out.fill(E::zero())
            }
        }
    }

    pub fn run(
        &self,
        context: Context,
        queries: &[f32],
        keys: &[f32],
        values: &[f32],
        bias: &[f32],
        scale: &[f32],
        query_count: &[i64],
        key_count: &[i64],
        scratch: &mut [u8],
        out: &mut [f32],
    ) {
        let (first, scratch) = (
            context.start / self.whole.lens()[0],
            super::slice_of_mut(&mut scratch[..self.scratch_bytes()]),
        );
        self.attend(
            context.level,
            [queries, keys, values, bias],
            scale[0],
            [query_count, key_count],
            first,
            scratch,
            out,
        );
    }
}
