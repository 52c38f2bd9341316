//! An LSTM whose gates and cell state are `i16`.

use shapewise_macros::Source;

use super::elementwise::GateScale;
use super::layer::{Accumulator, dot};
use super::{Multiplier, OutputStage, math};
use crate::fixed_point::Integer;

/// The gates are the input, forget, cell and output gates, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Source)]
pub struct LstmScales {
    /// The input's.
    pub zero_point: i8,
    /// From the input's share of each gate to 2^-12, and the same for the hidden state's.
    pub input: [Multiplier; 4],
    pub recurrent: [Multiplier; 4],
    /// From the products of the forget gate and of the input gate to the cell state.
    pub forget: Multiplier,
    pub update: Multiplier,
    /// The least and the greatest cell state.
    pub cell_limits: [i16; 2],
    pub cell: GateScale,
    /// From the product of the output gate to the hidden state.
    pub hidden: Multiplier,
    pub output: OutputStage,
}

/// Each has a row, or an element, for each gate and unit.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a, A> {
    pub input: &'a [i8],
    pub recurrent: &'a [i8],
    pub bias: &'a [A],
}

fn saturated(x: i32) -> i16 {
    x.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

impl LstmScales {
    /// One step, which writes `after` and updates `cells`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn step<A: Accumulator>(
        &self,
        weights: &Weights<'_, A>,
        x: &[impl Integer],
        before: &[i16],
        cells: &mut [i16],
        after: &mut [i16],
    ) {
        let units = before.len();
        for (unit, (cell, after)) in cells.iter_mut().zip(after).enumerate() {
            let mut gates = [0; 4];
            for (gate, sum) in gates.iter_mut().enumerate() {
                let row = gate * units + unit;
                let fresh = dot(
                    weights.bias[row],
                    x,
                    &weights.input[row * x.len()..][..x.len()],
                    [self.zero_point, 0],
                );
                let carried = dot(
                    A::default(),
                    before,
                    &weights.recurrent[row * units..][..units],
                    [self.output.zero_point as i8, 0],
                );
                *sum = 3 * i32::from(
                    saturated(fresh.scaled(self.input[gate]))
                        .saturating_add(saturated(carried.scaled(self.recurrent[gate]))),
                );
            }
            let [input, forget, update, output] = gates;
            let gated = |gate: i32, x: i16, multiplier: Multiplier| {
                multiplier.apply(i32::from(math::sigmoid_16(gate)) * i32::from(x))
            };
            let sum = saturated(gated(forget, *cell, self.forget))
                .saturating_add(saturated(gated(input, math::tanh_16(update), self.update)));
            *cell = sum.max(self.cell_limits[0]).min(self.cell_limits[1]);
            *after = self.output.apply(gated(
                output,
                math::tanh_16(self.cell.apply(*cell)),
                self.hidden,
            ));
        }
    }
}
