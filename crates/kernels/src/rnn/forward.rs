//! A recurrent layer's pass over its sequences, once their inputs have been multiplied.

use shapewise_macros::{Source, precompiled};

use crate::gemm::weight_only::Weight;
use crate::simd::{Level, MAX_LANES, Real, Vector, dispatch};

/// What a layer does with its sums. The gates are in PyTorch's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub enum Cell {
    Tanh,
    Relu,
    Gru,
    Lstm,
}

impl Cell {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tanh | Self::Relu => "rnn",
            Self::Gru => "gru",
            Self::Lstm => "lstm",
        }
    }

    pub const fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// The numbers of a unit's state: its output and, in an LSTM, its memory.
    pub const fn states(self) -> usize {
        if matches!(self, Self::Lstm) { 2 } else { 1 }
    }

    /// Those, and then the others that a unit's gradient needs.
    pub const fn recorded(self) -> usize {
        self.states() + if self.gates() == 1 { 0 } else { 4 }
    }
}

/// The units whose weights lie together. Every level's lanes divide it.
pub const BLOCK: usize = MAX_LANES;

/// Each tensor is `[sequences, steps, parts, hidden]`, where the parts are gates, states or what is kept.
#[derive(Clone, Copy, Debug, Source)]
pub struct RnnLayer {
    pub cell: Cell,
    pub steps: usize,
    pub hidden: usize,
    /// The greatest magnitude of an LSTM's memory, unless it is 0. Only imported models have one, and it has no gradient.
    pub cell_clip: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct Given<'a, E, W = E> {
    /// The input's share of each gate's sum.
    pub sums: &'a [E],
    /// `[blocks, hidden, gates, BLOCK]`
    pub weight: &'a [W],
    /// `[gates, hidden]`, for int8 weights.
    pub scales: &'a [E],
    /// What a GRU adds to the state's share of its last gate. Other cells ignore it.
    pub bias: &'a [E],
    /// The states before the first step.
    pub start: &'a [E],
}

impl RnnLayer {
    /// The elements of one sequence in a tensor of these `parts`.
    pub const fn len(&self, parts: usize) -> usize {
        self.steps * parts * self.hidden
    }

    /// Writes the states after each step of as many sequences as `out` holds or, if it `records`, all that is [recorded](Cell::recorded).
    #[inline(always)]
    pub fn forward<E: Real>(
        &self,
        level: Level,
        given: Given<'_, E, impl Weight<E>>,
        records: bool,
        out: &mut [E],
    ) {
        match self.cell {
            Cell::Tanh | Cell::Relu => forward::<E, 1>(level, self, given, records, out),
            Cell::Gru => forward::<E, 3>(level, self, given, records, out),
            Cell::Lstm => forward::<E, 4>(level, self, given, records, out),
        }
    }
}

/// [`RnnLayer::forward`] with weights of the inputs' type.
#[precompiled]
#[inline(always)]
pub fn unroll<E: Real>(
    level: Level,
    layer: &RnnLayer,
    given: Given<'_, E>,
    records: bool,
    out: &mut [E],
) {
    layer.forward(level, given, records, out);
}

fn forward<E: Real, const GATES: usize>(
    level: Level,
    layer: &RnnLayer,
    given: Given<'_, E, impl Weight<E>>,
    records: bool,
    out: &mut [E],
) {
    dispatch!(level, E, forward_with::<GATES>(layer, given, records, out));
}

/// The states' share of the sums of `WIDTH` vectors of units, for `ROWS` sequences. `out` has them row by row.
#[inline(always)]
fn tile<V: Vector, const ROWS: usize, const WIDTH: usize, const GATES: usize>(
    token: V::Token,
    (states, step): (&[V::Scalar], usize),
    (block, lane): (&[impl Weight<V::Scalar>], usize),
    out: &mut [[V; GATES]],
) {
    let (terms, lane) =
        (block.chunks_exact(GATES * BLOCK), lane.min(BLOCK.saturating_sub(WIDTH * V::LANES)));
    let (mut rows, mut sums) = ([states; ROWS], [[[V::zero(token); GATES]; WIDTH]; ROWS]);
    for (index, row) in rows.iter_mut().enumerate() {
        *row = &states[index * step..][..terms.len()];
    }
    for (term, weights) in terms.enumerate() {
        for (sums, row) in sums.iter_mut().zip(rows) {
            let factor = V::splat(token, row[term]);
            for (vector, sums) in sums.iter_mut().enumerate() {
                for (gate, sum) in sums.iter_mut().enumerate() {
                    *sum = factor.mul_add(
                        Weight::load(token, &weights[gate * BLOCK + lane + vector * V::LANES..]),
                        *sum,
                    );
                }
            }
        }
    }
    out[..ROWS * WIDTH].copy_from_slice(sums.as_flattened());
}

#[inline(always)]
const fn is_scaled<E: Real, W: Weight<E>>(_: &[W]) -> bool {
    W::IS_SCALED
}

/// One vector of units of each of the first `N` parts of `row`, which starts at those units.
#[inline(always)]
pub(crate) fn load_parts<V: Vector, const N: usize>(
    token: V::Token,
    row: &[V::Scalar],
    hidden: usize,
) -> [V; N] {
    let mut parts = [V::zero(token); N];
    for (index, part) in parts.iter_mut().enumerate() {
        // Lanes past the last unit read on into the next part, and are dropped.
        *part = V::load_some(token, &row[index * hidden..]);
    }
    parts
}

/// The reverse of [`load_parts`], for the first `units` lanes.
#[inline(always)]
pub(crate) fn store_parts<V: Vector>(
    parts: &[V],
    row: &mut [V::Scalar],
    hidden: usize,
    units: usize,
) {
    for (index, part) in parts.iter().enumerate() {
        part.store_some(&mut row[index * hidden..][..units]);
    }
}

#[inline(always)]
fn forward_with<V: Vector, const GATES: usize>(
    token: V::Token,
    layer: &RnnLayer,
    given: Given<'_, V::Scalar, impl Weight<V::Scalar>>,
    records: bool,
    out: &mut [V::Scalar],
) {
    let RnnLayer { cell, steps, hidden, cell_clip } = *layer;
    let states = if GATES == 4 { 2 } else { 1 };
    let parts = if records { cell.recorded() } else { states };
    let (width, pitch, count) = (states * hidden, parts * hidden, out.len() / layer.len(parts));
    // As many as the registers hold sums for.
    let height = if V::LANES == 1 { 1 } else { V::REGISTERS / 8 };
    // One sequence takes two vectors of units at a time instead, which with AVX2 is whole cache lines.
    let wide = if count == 1 && V::LANES > 1 && 2 * V::LANES <= BLOCK { 2 } else { 1 };
    let (bands, mut sums) = (hidden.div_ceil(wide * V::LANES), [[V::zero(token); GATES]; 4]);
    for (step, band) in (0..steps).flat_map(|step| (0..bands).map(move |band| (step, band))) {
        // Back and forth, so that the weights which were read last are still in the cache.
        let first_unit = if step % 2 == 0 { band } else { bands - 1 - band } * wide * V::LANES;
        let block =
            &given.weight[first_unit / BLOCK * hidden * GATES * BLOCK..][..hidden * GATES * BLOCK];
        let (weights, mut first) = ((block, first_unit % BLOCK), 0);
        while first < count {
            let before = match step {
                0 => (&given.start[first * width..], width),
                _ => (&out[(first * steps + step - 1) * pitch..], steps * pitch),
            };
            let rows = if count - first >= height { height } else { 1 };
            match rows {
                4 if const { V::LANES > 1 && V::REGISTERS == 32 } => {
                    tile::<V, 4, 1, GATES>(token, before, weights, &mut sums)
                }
                2 if const { V::LANES > 1 && V::REGISTERS == 16 } => {
                    tile::<V, 2, 1, GATES>(token, before, weights, &mut sums)
                }
                _ if const { V::LANES > 1 && 2 * V::LANES <= BLOCK } && wide == 2 => {
                    tile::<V, 1, 2, GATES>(token, before, weights, &mut sums)
                }
                _ => tile::<V, 1, 1, GATES>(token, before, weights, &mut sums),
            }
            for (index, own) in sums[..rows * wide].iter().enumerate() {
                let (sequence, unit) = if wide == 2 {
                    (first, first_unit + index * V::LANES)
                } else {
                    (first + index, first_unit)
                };
                let Some(units @ 1..) = hidden.checked_sub(unit).map(|rest| rest.min(V::LANES))
                else {
                    break;
                };
                let at = sequence * steps + step;
                let before = if step == 0 {
                    &given.start[sequence * width..]
                } else {
                    &out[(at - 1) * pitch..]
                };
                let carried = V::load_some(token, &before[width - hidden + unit..]);
                let input: [V; GATES] =
                    load_parts(token, &given.sums[at * GATES * hidden + unit..], hidden);
                let mut own = *own;
                if is_scaled::<V::Scalar, _>(given.weight) {
                    let scales: [V; GATES] = load_parts(token, &given.scales[unit..], hidden);
                    own.iter_mut().zip(scales).for_each(|(sum, scale)| *sum = *sum * scale);
                }
                let (state, for_gradient) = match (&input[..], &own[..]) {
                    (&[a, b, c, d], &[own_a, own_b, own_c, own_d]) => {
                        let (admit, retain) =
                            ((a + own_a).gate_sigmoid(), (b + own_b).gate_sigmoid());
                        let (candidate, show) =
                            ((c + own_c).gate_tanh(), (d + own_d).gate_sigmoid());
                        let mut memory = retain.mul_add(carried, admit * candidate);
                        if cell_clip > 0.0 {
                            memory = memory.clamp((-cell_clip).into(), cell_clip.into());
                        }
                        ([show * memory.gate_tanh(), memory], [admit, retain, candidate, show])
                    }
                    (&[a, b, c], &[own_a, own_b, own_c]) => {
                        let (reset, retain) =
                            ((a + own_a).gate_sigmoid(), (b + own_b).gate_sigmoid());
                        let recalled = own_c + V::load_some(token, &given.bias[unit..]);
                        let candidate = reset.mul_add(recalled, c).gate_tanh();
                        (
                            [retain.mul_add(carried - candidate, candidate); 2],
                            [reset, retain, candidate, recalled],
                        )
                    }
                    _ => {
                        let sum = input[0] + own[0];
                        (
                            [if cell == Cell::Relu { sum.relu() } else { sum.gate_tanh() }; 2],
                            [sum; 4],
                        )
                    }
                };
                store_parts(&state[..states], &mut out[at * pitch + unit..], hidden, units);
                if GATES > 1 && records {
                    store_parts(
                        &for_gradient,
                        &mut out[at * pitch + width + unit..],
                        hidden,
                        units,
                    );
                }
            }
            first += rows;
        }
    }
}
