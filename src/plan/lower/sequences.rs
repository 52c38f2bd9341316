//! The steps of recurrent layers and attention.

use super::layout::{Located, Place};
use super::weights::{Weight, with_format};
use super::{Lowering, about};
use crate::Result;
use crate::graph::quantize::WeightFormat;
use crate::graph::{Node, TensorType};
use crate::ops::sequence::attention::ScaledDotProduct;
use crate::ops::sequence::cache::PartialAttention;
use crate::ops::sequence::rnn::Rnn;
use crate::plan::program::About;
use crate::plan::weights::Packing;
use crate::runtime::{Bf16, Cell, F16, RnnLayer, WeightOnlyRnn};
use crate::tensor::Axes;

impl Lowering<'_> {
    pub(super) fn rnn(&mut self, node: &Node, cell: Cell, cell_clip: f32) -> Result<Located> {
        let &[sums, weight, bias, start] = &*node.inputs else { unreachable!("it is verified") };
        let (x, weight, bias, start) =
            (self.plain(sums)?, self.weight(weight, 0)?, self.plain(bias)?, self.plain(start)?);
        let weight = match weight.format {
            Some(WeightFormat::Int4 { .. }) => Weight::plain(self.plain(node.inputs[1])?),
            _ => weight,
        };
        let layer = RnnLayer { cell, steps: x.sizes()[1], hidden: bias.sizes()[0], cell_clip };
        let (sums, bias, start) = (
            self.optional(Some(&x))?.slice(),
            self.optional(Some(&bias))?.slice(),
            self.optional(Some(&start))?.slice(),
        );
        let call = match weight.format {
            Some(format) => with_format!(format, [(Int8, i8), (F16, F16), (BF16, Bf16)], |W| {
                let stored = self.packed::<W>(&weight.located, Packing::Rnn { layer })?;
                WeightOnlyRnn { layer }.bind(
                    sums,
                    stored,
                    self.numbers(&weight.scales)?,
                    bias,
                    start,
                )
            }),
            None => {
                layer.bind(sums, self.packed(&weight.located, Packing::Rnn { layer })?, bias, start)
            }
        };
        let about = About {
            multiply_adds: Rnn(layer).multiply_adds(x.sizes()[0]),
            weights: weight.format,
            ..about(&node.name(), &[x])
        };
        self.compute(call, about, self.graph.ty(node.outputs[0]), &[0, 1, 2])
    }

    pub(super) fn attention(
        &mut self,
        scale: f64,
        causal: bool,
        operands: &[Located],
        ty: TensorType,
        mut about: About,
    ) -> Result<Located> {
        let order = Axes::in_order(ty.sizes.len());
        let given = operands.iter().map(|operand| self.strided(operand, &order));
        let (places, layouts): (Vec<_>, Vec<_>) = given.collect::<Result<_>>()?;
        // Its scratch has a few rows of scores, and the keys and values packed.
        self.store
            .budget
            .check(layouts[1..3].iter().map(|own| own.len() * size_of::<f32>()).sum())?;
        let [queries, keys, values, bias] =
            [0, 1, 2, 3].map(|index| places.get(index).unwrap_or(&Place::ABSENT).slice());
        let step = ScaledDotProduct { scale, causal }.step(&layouts);
        about.inputs.truncate(3);
        about.multiply_adds = step.multiply_adds();
        let call = step.bind(queries, keys, values, bias, self.numbers(&[scale as f32])?);
        self.compute(call, about, ty, &order)
    }

    pub(super) fn partial_attention(
        &mut self,
        op: PartialAttention,
        operands: &[Located],
        ty: TensorType,
        mut about: About,
    ) -> Result<Located> {
        let order = Axes::in_order(ty.sizes.len());
        let given = operands[..3]
            .iter()
            .chain(operands.get(5))
            .map(|operand| self.strided(operand, &order));
        let (places, layouts): (Vec<_>, Vec<_>) = given.collect::<Result<_>>()?;
        self.store
            .budget
            .check(layouts[1..3].iter().map(|own| own.len() * size_of::<f32>()).sum())?;
        let [queries, keys, values, bias] =
            [0, 1, 2, 3].map(|index| places.get(index).unwrap_or(&Place::ABSENT).slice());
        let (step, counts) =
            (op.step(&layouts), [self.dense(&operands[3], &[])?, self.dense(&operands[4], &[])?]);
        about.inputs.truncate(3);
        about.multiply_adds = step.whole.multiply_adds();
        let call = step.bind(
            queries,
            keys,
            values,
            bias,
            self.numbers(&[op.scale as f32])?,
            counts[0].slice(),
            counts[1].slice(),
        );
        self.compute(call, about, ty, &order)
    }
}
