//! The gradient of one step of a recurrent layer, apart from its matrix product.

use shapewise_macros::precompiled;

use super::{Cell, RnnLayer, load_parts, store_parts};
use crate::simd::{Level, Real, Vector, dispatch};

/// What the forward pass read and wrote, and the gradient of the latter.
#[derive(Clone, Copy, Debug)]
pub struct Recorded<'a, E> {
    pub start: &'a [E],
    pub states: &'a [E],
    pub kept: &'a [E],
    pub upstream: &'a [E],
}

#[derive(Debug)]
pub struct Found<'a, E> {
    /// The gradient of each sequence's states: after the step, and then before it. That of the outputs
    /// then lacks the share that flows through the weights.
    pub carried: &'a mut [E],
    /// The gradient of the input's share of the sums.
    pub sums: &'a mut [E],
    /// That of the state's share, which differs only in a GRU, and is empty for other cells.
    pub own_sums: &'a mut [E],
}

#[precompiled]
pub fn step_back<E: Real>(
    level: Level,
    layer: &RnnLayer,
    step: usize,
    recorded: &Recorded<'_, E>,
    found: &mut Found<'_, E>,
) {
    dispatch!(level, E, step_back_with(layer, step, recorded, found));
}

#[inline(always)]
fn step_back_with<V: Vector>(
    token: V::Token,
    layer: &RnnLayer,
    step: usize,
    recorded: &Recorded<'_, V::Scalar>,
    found: &mut Found<'_, V::Scalar>,
) {
    let RnnLayer { cell, steps, hidden, .. } = *layer;
    let (width, zero) = (cell.states() * hidden, V::zero(token));
    let one = zero.constant(1.0);
    for (sequence, carried) in found.carried.chunks_exact_mut(width).enumerate() {
        let at = sequence * steps + step;
        let before = if step == 0 {
            &recorded.start[sequence * width..]
        } else {
            &recorded.states[(at - 1) * width..]
        };
        for unit in (0..hidden).step_by(V::LANES) {
            let (units, last) = (V::LANES.min(hidden - unit), width - hidden + unit);
            let (upstream, gates) =
                (&recorded.upstream[at * width..], at * cell.gates() * hidden + unit);
            let g = V::load_some(token, &upstream[unit..]) + V::load_some(token, &carried[unit..]);
            let (earlier, state) = (
                V::load_some(token, &before[last..]),
                V::load_some(token, &recorded.states[at * width + last..]),
            );
            if cell.gates() == 1 {
                let slope = if cell == Cell::Relu {
                    V::select(state.at_most(zero), zero, g)
                } else {
                    g * (one - state * state)
                };
                store_parts(&[slope], &mut found.sums[gates..], hidden, units);
                store_parts(&[zero], &mut carried[unit..], hidden, units);
                continue;
            }
            let kept = load_parts::<V, 4>(token, &recorded.kept[at * 4 * hidden + unit..], hidden);
            if cell == Cell::Gru {
                let [reset, retain, candidate, recalled] = kept;
                let for_candidate = g * (one - retain) * (one - candidate * candidate);
                let for_reset = for_candidate * recalled * reset * (one - reset);
                let for_retain = g * (earlier - candidate) * retain * (one - retain);
                store_parts(
                    &[for_reset, for_retain, for_candidate],
                    &mut found.sums[gates..],
                    hidden,
                    units,
                );
                store_parts(
                    &[for_reset, for_retain, for_candidate * reset],
                    &mut found.own_sums[gates..],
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
                store_parts(&derivatives, &mut found.sums[gates..], hidden, units);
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

    /// The states, and the three gradients after the last step has been undone.
    fn both_ways<E: Real>(
        level: Level,
        layer: RnnLayer,
        count: usize,
        inputs: &[Vec<E>; 5],
    ) -> [Vec<E>; 4] {
        let ([sums, weight, bias, start, upstream], cell) = (inputs, layer.cell);
        let room = |parts| vec![E::zero(); count * layer.len(parts)];
        let (mut states, mut kept) = (room(cell.states()), room(cell.kept()));
        layer.forward(
            level,
            Given { sums, weight, scales: &[], bias, start },
            &mut states,
            &mut kept,
        );
        let (mut carried, mut sums, mut own_sums) =
            (start.clone(), room(cell.gates()), room(cell.gates()));
        let found = &mut Found { carried: &mut carried, sums: &mut sums, own_sums: &mut own_sums };
        step_back(
            level,
            &layer,
            layer.steps - 1,
            &Recorded { start, states: &states, kept: &kept, upstream },
            found,
        );
        [states, carried, sums, own_sums]
    }

    // The plain loop is the same formula on one `f64` at a time. PyTorch vouches for the formulas.
    #[test]
    fn both_passes_match_plain_loops() {
        for_all(40, |case| {
            let cell = [Cell::Tanh, Cell::Relu, Cell::Gru, Cell::Lstm][case.size(0, 3)];
            let (count, steps, hidden) = (case.size(1, 7), case.size(1, 3), case.size(1, 40));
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
