//! Recurrent layers with `i8` weights, whose sums and states are `i16`. The gates work in Q16.

use shapewise_macros::Source;

use super::math::{sigmoid, tanh, times};
use super::{Integer, Rescale, dot};
use crate::rnn::{Cell, RnnLayer};
use crate::simd::Level;

#[derive(Clone, Copy, Debug, Source)]
pub struct RnnScales {
    /// From the input's share of a gate to Q16.
    pub sums: Rescale,
    /// From a state to Q16, and back.
    pub state: Rescale,
    pub output: Rescale,
}

#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    /// PyTorch's `weight_hh`.
    pub matrix: &'a [i8],
    /// For each of its rows, the multiplier and the shift that give Q16.
    pub rescales: &'a [i32],
    /// What a GRU adds to the state's share of its last gate, in Q16.
    pub bias: &'a [i32],
}

/// Writes the states of one sequence after each step.
pub fn unroll(
    level: Level,
    (RnnLayer { cell, hidden, .. }, scales): (RnnLayer, RnnScales),
    weights: Weights<'_>,
    sums: &[i16],
    start: &[i16],
    out: &mut [i16],
) {
    level.vectorise(
        #[inline(always)]
        || {
            let mut before = &start[..cell.states() * hidden];
            for (sums, after) in
                sums.chunks_exact(cell.gates() * hidden).zip(out.chunks_exact_mut(before.len()))
            {
                for unit in 0..hidden {
                    // The input's share of each gate, and the state's.
                    let (mut given, mut own) = ([0; 4], [0; 4]);
                    for (gate, row) in (unit..sums.len()).step_by(hidden).enumerate() {
                        let [multiplier, shift] = weights.rescales.as_chunks().0[row];
                        let product = dot(
                            (&before[..hidden], 0),
                            (&weights.matrix[row * hidden..][..hidden], 0),
                        );
                        own[gate] = Rescale { multiplier, shift }.apply(product);
                        given[gate] = scales.sums.apply(sums[row].into());
                    }
                    let (sum, old) = (
                        |gate: usize| given[gate] + own[gate],
                        |at: usize| scales.state.apply(before[at].into()),
                    );
                    let stored = |value| i16::saturated(scales.output.apply(value));
                    after[unit] = stored(match cell {
                        Cell::Tanh => tanh(sum(0)),
                        Cell::Relu => sum(0).max(0),
                        Cell::Gru => {
                            let recalled =
                                times(sigmoid(sum(0)), own[2] + i64::from(weights.bias[unit]));
                            let candidate = tanh(given[2] + recalled);
                            candidate + times(old(unit) - candidate, sigmoid(sum(1)))
                        }
                        Cell::Lstm => {
                            let memory = times(old(hidden + unit), sigmoid(sum(1)))
                                + times(sigmoid(sum(0)), tanh(sum(2)));
                            after[hidden + unit] = stored(memory);
                            times(sigmoid(sum(3)), tanh(memory))
                        }
                    });
                }
                before = after;
            }
        },
    );
}
