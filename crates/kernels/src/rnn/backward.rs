//! The gradient of a recurrent layer, apart from that of its weights.

use shapewise_macros::{Source, precompiled};

use super::{Cell, RnnLayer, load_parts, store_parts};
use crate::gemm::epilogue::Epilogue;
use crate::gemm::packing::{Matrix, Panels};
use crate::gemm::{Block, Gemm, multiply};
use crate::simd::{Level, Real, Vector, dispatch};

/// So many go back through their steps together.
const SEQUENCES: usize = if cfg!(target_os = "none") { 4 } else { 18 };

/// What the forward pass read and [recorded](Cell::recorded), and the gradient of its states.
#[derive(Clone, Copy, Debug)]
pub struct Recorded<'a, E> {
    pub start: &'a [E],
    pub rows: &'a [E],
    pub upstream: &'a [E],
}

impl<E> Recorded<'_, E> {
    /// That of the sequences from the `first` on.
    pub fn from(self, layer: &RnnLayer, first: usize) -> Self {
        Self {
            start: &self.start[first * layer.cell.states() * layer.hidden..],
            rows: &self.rows[first * layer.len(layer.cell.recorded())..],
            upstream: &self.upstream[first * layer.len(layer.cell.states())..],
        }
    }
}

/// Backpropagation through time. Its result has a row for each step of each sequence: the gradient of the input's share of the
/// sums; in a GRU, that of the state's share; and `with_start`, that of the states before the step.
#[derive(Clone, Copy, Debug, Source)]
pub struct Undoing {
    pub layer: RnnLayer,
    pub with_start: bool,
}

impl Undoing {
    /// The part of a row at which the gradient of the state's share starts.
    pub const fn own_share(&self) -> usize {
        if matches!(self.layer.cell, Cell::Gru) { self.layer.cell.gates() } else { 0 }
    }

    pub const fn parts(&self) -> usize {
        self.own_share()
            + self.layer.cell.gates()
            + if self.with_start { self.layer.cell.states() } else { 0 }
    }

    pub const fn scratch_len(&self) -> usize {
        SEQUENCES * self.layer.cell.states() * self.layer.hidden
    }

    /// Writes as many sequences as `out` holds. The `weight` is PyTorch's `weight_hh`.
    pub fn unroll<E: Real>(
        &self,
        level: Level,
        recorded: Recorded<'_, E>,
        weight: Panels<'_, E>,
        scratch: &mut [E],
        out: &mut [E],
    ) {
        let layer @ RnnLayer { cell, steps, hidden, .. } = self.layer;
        let [width, depth, pitch] =
            [cell.states(), cell.gates(), self.parts()].map(|parts| parts * hidden);
        for (first, out) in (0..).step_by(SEQUENCES).zip(out.chunks_mut(SEQUENCES * steps * pitch))
        {
            let (rows, recorded) = (out.len() / (steps * pitch), recorded.from(&layer, first));
            let carried = &mut scratch[..rows * width];
            carried.fill(E::zero());
            for step in (0..steps).rev() {
                step_back(level, self, step, &recorded, carried, out);
                let data = &out[step * pitch + self.own_share() * hidden..];
                let lhs =
                    Matrix { data, rows, columns: depth, row_step: steps * pitch, column_step: 1 }
                        .into();
                let gemm = Gemm { lhs, rhs: weight, epilogue: Epilogue::ADD_TO_OUTPUT };
                multiply(level, &gemm, Block { rows: 0..rows, depth: 0..depth }, carried, width);
                for (sequence, carried) in
                    carried.chunks_exact(width).enumerate().filter(|_| self.with_start)
                {
                    out[(sequence * steps + step + 1) * pitch - width..][..width]
                        .copy_from_slice(carried);
                }
            }
        }
    }
}

/// `carried` is the gradient of each sequence's states: after the step, and then before it. That of the outputs then lacks the
/// share that flows through the weights.
#[precompiled]
fn step_back<E: Real>(
    level: Level,
    undoing: &Undoing,
    step: usize,
    recorded: &Recorded<'_, E>,
    carried: &mut [E],
    out: &mut [E],
) {
    dispatch!(level, E, step_back_with(undoing, step, recorded, carried, out));
}

#[inline(always)]
fn step_back_with<V: Vector>(
    token: V::Token,
    undoing: &Undoing,
    step: usize,
    recorded: &Recorded<'_, V::Scalar>,
    carried: &mut [V::Scalar],
    out: &mut [V::Scalar],
) {
    let RnnLayer { cell, steps, hidden, .. } = undoing.layer;
    let (width, pitch, zero) = (cell.states() * hidden, cell.recorded() * hidden, V::zero(token));
    let one = zero.constant(1.0);
    for (sequence, carried) in carried.chunks_exact_mut(width).enumerate() {
        let at = sequence * steps + step;
        let before = if step == 0 {
            &recorded.start[sequence * width..]
        } else {
            &recorded.rows[(at - 1) * pitch..]
        };
        for unit in (0..hidden).step_by(V::LANES) {
            let (units, last) = (V::LANES.min(hidden - unit), width - hidden + unit);
            let (upstream, gates) =
                (&recorded.upstream[at * width..], at * undoing.parts() * hidden + unit);
            let g = V::load_some(token, &upstream[unit..]) + V::load_some(token, &carried[unit..]);
            let (earlier, state) = (
                V::load_some(token, &before[last..]),
                V::load_some(token, &recorded.rows[at * pitch + last..]),
            );
            if cell.gates() == 1 {
                let slope = if cell == Cell::Relu {
                    V::select(state.at_most(zero), zero, g)
                } else {
                    g * (one - state * state)
                };
                store_parts(&[slope], &mut out[gates..], hidden, units);
                store_parts(&[zero], &mut carried[unit..], hidden, units);
                continue;
            }
            let kept =
                load_parts::<V, 4>(token, &recorded.rows[at * pitch + width + unit..], hidden);
            if cell == Cell::Gru {
                let [reset, retain, candidate, recalled] = kept;
                let for_candidate = g * (one - retain) * (one - candidate * candidate);
                let for_reset = for_candidate * recalled * reset * (one - reset);
                let for_retain = g * (earlier - candidate) * retain * (one - retain);
                store_parts(
                    &[for_reset, for_retain, for_candidate],
                    &mut out[gates..],
                    hidden,
                    units,
                );
                store_parts(
                    &[for_reset, for_retain, for_candidate * reset],
                    &mut out[gates + 3 * hidden..],
                    hidden,
                    units,
                );
                store_parts(&[g * retain], &mut carried[unit..], hidden, units);
            } else {
                let ([admit, retain, candidate, show], shown) = (kept, state.gate_tanh());
                let direct =
                    V::load_some(token, &upstream[last..]) + V::load_some(token, &carried[last..]);
                let for_memory = (g * show).mul_add(one - shown * shown, direct);
                let derivatives = [
                    for_memory * candidate * admit * (one - admit),
                    for_memory * earlier * retain * (one - retain),
                    for_memory * admit * (one - candidate * candidate),
                    g * shown * show * (one - show),
                ];
                store_parts(&derivatives, &mut out[gates..], hidden, units);
                store_parts(&[zero, for_memory * retain], &mut carried[unit..], hidden, units);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rnn::{BLOCK, Given};
    use crate::testing::{for_all, widen};

    /// What is recorded, and the gradients.
    fn both_ways<E: Real>(
        level: Level,
        layer: RnnLayer,
        count: usize,
        inputs: &[Vec<E>; 5],
    ) -> [Vec<E>; 2] {
        let ([sums, weight, bias, start, upstream], undoing) =
            (inputs, Undoing { layer, with_start: true });
        let [mut rows, mut found] = [layer.cell.recorded(), undoing.parts()]
            .map(|parts| vec![E::zero(); count * layer.len(parts)]);
        layer.forward(level, Given { sums, weight, scales: &[], bias, start }, true, &mut rows);
        let padded = [&weight[..], &[E::zero(); BLOCK]].concat();
        let weight =
            Panels::by_rows(&padded, layer.cell.gates() * layer.hidden, layer.hidden, layer.hidden);
        let scratch = &mut vec![E::nan(); undoing.scratch_len()];
        undoing.unroll(
            level,
            Recorded { start, rows: &rows, upstream },
            weight,
            scratch,
            &mut found,
        );
        [rows, found]
    }

    // The plain loop is the same formula on one `f64` at a time. PyTorch vouches for the formulas.
    #[test]
    fn both_passes_match_plain_loops() {
        for_all(40, |case| {
            let cell = [Cell::Tanh, Cell::Relu, Cell::Gru, Cell::Lstm][case.size(0, 3)];
            let (count, steps, hidden) = (case.size(1, 21), case.size(1, 3), case.size(1, 40));
            let layer = RnnLayer { cell, steps, hidden, cell_clip: 0.0 };
            let weights = hidden.next_multiple_of(BLOCK) * hidden * cell.gates();
            let lens = [
                count * layer.len(cell.gates()),
                weights,
                hidden,
                count * cell.states() * hidden,
                count * layer.len(cell.states()),
            ];
            let mut inputs = lens.map(|len| case.values(len));
            inputs[1].iter_mut().for_each(|weight| *weight /= 4.0);
            let expected = both_ways(
                Level::Scalar,
                layer,
                count,
                &inputs.each_ref().map(|values| widen(values)),
            );
            for (found, expected) in
                both_ways(case.level, layer, count, &inputs).iter().zip(&expected)
            {
                case.assert_close(found, expected);
            }
        });
    }
}
