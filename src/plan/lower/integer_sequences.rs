//! The integer steps of recurrent layers and attention.

use super::conversions::requantizer;
use super::int16_layers::rescales;
use super::integer_ops::Integers;
use super::layout::{Located, Place};
use super::{Lowering, about};
use crate::graph::quantize::WeightFormat;
use crate::graph::quantize::params::{MOST_WIDE_TERMS, QuantType, with_integer};
use crate::graph::{Node, TensorType};
use crate::kernels::fixed_point::attention::WIDEST;
use crate::kernels::int8::packed;
use crate::ops::sequence::attention::ScaledDotProduct;
use crate::ops::sequence::rnn::Rnn;
use crate::plan::program::About;
use crate::plan::weights::Packing;
use crate::runtime::host::PackedInt8Attention;
use crate::runtime::{
    AttentionScales, Cell, IntegerAttention, IntegerRnn, Rescale, RnnLayer, RnnScales,
};
use crate::tensor::Axes;
use crate::{DType, Result};

const Q16: f64 = 65_536.0;

impl Lowering<'_> {
    pub(super) fn integer_rnn(
        &mut self,
        node: &Node,
        cell: Cell,
        (sums, input): Integers,
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let (&[_, weight, bias, start], [DType::I16, DType::I16]) =
            (&*node.inputs, [input.dtype, output.dtype])
        else {
            return Ok(None);
        };
        let (Some(_), Some(bias)) = (self.graph.weight(weight), self.graph.constant(bias)) else {
            return Ok(None);
        };
        let (weight, layer) = (
            self.weight(weight, 0)?,
            RnnLayer { cell, steps: ty.sizes[1], hidden: bias.len(), cell_clip: 0.0 },
        );
        let (state, bias) = (output.scale() * Q16, bias.to_vec::<f32>()?);
        // Within these limits, no gate's sum overflows.
        let suits = |scales: &Vec<f32>| {
            layer.hidden <= MOST_WIDE_TERMS
                && scales.iter().all(|&own| f64::from(own) * state <= 1024.0)
                && bias.iter().all(|own| own.abs() < 32_000.0)
        };
        let rows = (weight.format == Some(WeightFormat::Int8))
            .then_some(weight.scales)
            .filter(suits)
            .and_then(|scales| rescales(scales.iter().map(|&own| f64::from(own) * state)));
        let (Some(rows), [Some(given), Some(state), Some(stored)]) =
            (rows, [input.scale() * Q16, state, state.recip()].map(Rescale::new))
        else {
            return Ok(None);
        };
        let (start, bias) = (
            self.quantized(start, output)?,
            Vec::from_iter(bias.iter().map(|&own| (f64::from(own) * Q16).round() as i32)),
        );
        let call = IntegerRnn { layer, scales: RnnScales { sums: given, state, output: stored } }
            .bind(
                self.optional(Some(&sums))?.slice(),
                self.packed(&weight.located, Packing::Rows { spare: 0 })?,
                self.numbers(&rows)?,
                self.numbers(&bias)?,
                self.optional(Some(&start))?.slice(),
            );
        let about = About {
            multiply_adds: Rnn(layer).multiply_adds(ty.sizes[0]),
            weights: Some(WeightFormat::Int8),
            ..about(&node.name(), &[sums])
        };
        self.compute(call, about, ty, &[0, 1, 2]).map(Some)
    }

    pub(super) fn integer_attention(
        &mut self,
        node: &Node,
        (scale, causal): (f64, bool),
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let given = node
            .inputs
            .iter()
            .map(|&input| self.integers(input))
            .collect::<Result<Option<Vec<_>>>>()?;
        let (operands, types): (Vec<_>, Vec<_>) = given.into_iter().flatten().unzip();
        let &[queries, keys, values, ref bias @ ..] = &*types else { return Ok(None) };
        let (order, last) = (Axes::in_order(ty.sizes.len()), ty.sizes.len() - 1);
        let suits = [keys.dtype, values.dtype] == [queries.dtype; 2]
            && bias.iter().all(|own| own.dtype == DType::I16)
            && operands[0].sizes()[last]
                <= if queries.dtype == DType::I16 { WIDEST } else { MOST_WIDE_TERMS };
        let ratios =
            [queries.scale() * keys.scale() * scale, bias.first().map_or(0.0, |own| own.scale())];
        let (true, [Some(score), Some(bias)], Some(output)) = (
            suits,
            ratios.map(|own| Rescale::new(own * Q16)),
            requantizer(values.scale() / 256.0, output),
        ) else {
            return Ok(None);
        };
        let (mut places, mut layouts) = (vec![Place::ABSENT; 4], Vec::new());
        for (index, operand) in operands.iter().enumerate() {
            let (mut place, mut layout) = self.strided(operand, &order)?;
            if index < 3 && layout.sizes[last] > 1 && layout.strides[last] != 1 {
                (place, layout) = self
                    .copied("copy", operand, &order)
                    .and_then(|copy| self.strided(&copy, &order))?;
            }
            places[index] = place;
            layouts.push(layout);
        }
        let [query_zero_point, key_zero_point, value_zero_point] =
            [queries, keys, values].map(|own| own.params.zero_point);
        let plain = ScaledDotProduct { scale, causal }.step(&layouts);
        let scales = AttentionScales {
            query_zero_point,
            key_zero_point,
            value_zero_point,
            score,
            bias,
            output,
        };
        let step = IntegerAttention { stacks: plain.stacks, causal, scales };
        let [asked, known, given, _] = plain.stacks;
        let packed = self
            .microkernels()
            .filter(|_| [queries.dtype, ty.dtype] == [DType::I8; 2])
            .and_then(|own| {
                packed::Attention::new(
                    own,
                    [asked.rows, known.rows],
                    [known.columns, given.columns],
                    (scales, layouts.len() > 3),
                )
            });
        macro_rules! bind {
            ($step:expr $(, $type:ty)*) => {
                $step.bind::<$($type),*>(places[0].slice(), places[1].slice(), places[2].slice(), places[3].slice())
            };
        }
        let call = match packed {
            Some(packed) => bind!(PackedInt8Attention { portable: step, packed }),
            None => {
                with_integer!(queries.dtype, |T| with_integer!(ty.dtype, |U| bind!(step, T, U)))
            }
        };
        let about =
            About { multiply_adds: plain.multiply_adds(), ..about(&node.name(), &operands[..3]) };
        self.compute(call, about, ty, &order).map(Some)
    }
}
