//! The steps of layers that read `i16`: convolutions, linear layers and layer norm.

use super::conv::is_pointwise;
use super::integer_ops::Integers;
use super::layout::{Located, Place};
use super::{Lowering, about};
use crate::graph::quantize::params::{MOST_WIDE_TERMS, QuantType, with_integer};
use crate::graph::{Node, TensorType};
use crate::kernels::fixed_point::Integer;
use crate::kernels::fixed_point::layer::MOST_TAPS;
use crate::kernels::fixed_point::rows::LONGEST_NORM;
use crate::ops::conv::Conv;
use crate::plan::weights::Packing;
use crate::runtime::call::Call;
use crate::runtime::{
    Activation, Int16Conv, Int16Depthwise, Int16LayerNorm, Int16Linear, Limits, Rescale,
};
use crate::tensor::Axes;
use crate::{DType, Result};

/// The multiplier and the shift of each of `ratios`, if all have them.
pub fn rescales(ratios: impl Iterator<Item = f64>) -> Option<Vec<i32>> {
    let pairs = ratios.map(|ratio| Rescale::new(ratio).map(|own| [own.multiplier, own.shift]));
    Some(pairs.collect::<Option<Vec<_>>>()?.concat())
}

/// What turns a layer's accumulators into its output.
pub struct Epilogue {
    rescales: Vec<i32>,
    bias: Vec<i64>,
    limits: Limits,
}

impl Epilogue {
    /// `units` are what 1 in each channel's accumulator stands for. `None` if the kernels cannot hold these numbers.
    pub fn of(
        units: &[f64],
        bias: &[f32],
        residual: Option<QuantType>,
        activation: Activation,
        output: QuantType,
    ) -> Option<Self> {
        /// Any bias beyond it saturates.
        const FURTHEST: f64 = (1_u64 << 60) as f64;
        let (parts, zero_point) = (256.0 / output.scale(), output.params.zero_point);
        let bias = |channel| {
            let own = bias.get(channel).map_or(0.0, |&own| f64::from(own) * parts);
            own.round().clamp(-FURTHEST, FURTHEST) as i64 + 256 * i64::from(zero_point)
        };
        let [low, high, six] = with_integer!(output.dtype, |T| [
            T::RANGE[0],
            T::RANGE[1],
            output.params.encode::<T>(6.0).into()
        ]);
        Some(Self {
            rescales: rescales(units.iter().map(|unit| unit * parts))?,
            bias: (0..units.len()).map(bias).collect(),
            limits: Limits {
                residual: Rescale::new(residual.map_or(0.0, QuantType::scale) * parts)?,
                low: if activation == Activation::None { low as i16 } else { zero_point.into() },
                high: if activation == Activation::Relu6 { six } else { high } as i16,
            },
        })
    }
}

/// Whether the kernels can take a layer with so many terms in each sum.
pub fn fits(conv: Option<Conv>, depth: usize) -> bool {
    depth <= if conv.is_some_and(|conv| conv.is_depthwise()) { MOST_TAPS } else { MOST_WIDE_TERMS }
}

impl Lowering<'_> {
    /// The step of a layer that writes `dtype`. Its `weight` has the output channels last.
    pub(super) fn int16_layer(
        &mut self,
        conv: Option<Conv>,
        [x, residual]: [Place; 2],
        weight: &Located,
        epilogue: &Epilogue,
        dtype: DType,
    ) -> Result<Call> {
        let (Epilogue { rescales, bias, limits }, rank) = (epilogue, weight.sizes().len());
        let (columns, limits, is_depthwise) =
            (bias.len(), *limits, conv.is_some_and(|conv| conv.is_depthwise()));
        let order: Axes = if is_depthwise {
            Axes::in_order(rank)
        } else {
            [rank - 1].into_iter().chain(0..rank - 1).collect()
        };
        let weights = self.packed(
            &weight.with_layout(weight.layout.permuted(&order)),
            Packing::Rows { spare: 0 },
        )?;
        let (x, rescales, bias, residual) =
            (x.slice(), self.numbers(rescales)?, self.numbers(bias)?, residual.slice());
        Ok(with_integer!(dtype, |U| match conv {
            Some(Conv { geometry, .. }) if is_depthwise => {
                Int16Depthwise { geometry, channels: columns, limits }
                    .bind::<U>(x, weights, rescales, bias, residual)
            }
            Some(Conv { geometry, inputs, groups, .. })
                if groups > 1 || !is_pointwise(&geometry) =>
            {
                Int16Conv { geometry, inputs, outputs: columns, groups, limits }
                    .bind::<U>(x, weights, rescales, bias, residual)
            }
            _ => Int16Linear { depth: weight.layout.len() / columns, columns, limits }
                .bind::<U>(x, weights, rescales, bias, residual),
        }))
    }

    pub(super) fn integer_layer_norm(
        &mut self,
        node: &Node,
        (centred, eps): (bool, f64),
        (x, input): Integers,
        (output, ty): (QuantType, TensorType),
    ) -> Result<Option<Located>> {
        let (graph, len) = (self.graph, ty.sizes[1]);
        let eps = eps * (len as f64 / input.scale()).powi(2);
        if input.dtype != DType::I16
            || len > LONGEST_NORM
            || !(0.0..1e18).contains(&eps)
            || !node.inputs[1..].iter().all(|&own| graph.is_constant(own))
        {
            return Ok(None);
        }
        let numbers = |index: usize| {
            node.inputs
                .get(index)
                .and_then(|&own| graph.constant(own))
                .map(|own| own.to_vec::<f32>())
                .transpose()
        };
        let units: Vec<_> = numbers(1)?
            .unwrap_or(vec![1.0; len])
            .into_iter()
            .map(|own| f64::from(own) / 65_536.0)
            .collect();
        let Some(Epilogue { rescales, bias, limits }) =
            Epilogue::of(&units, &numbers(2)?.unwrap_or_default(), None, Activation::None, output)
        else {
            return Ok(None);
        };
        let (rows, rescales, bias) =
            (self.dense(&x, &[0, 1])?.slice(), self.numbers(&rescales)?, self.numbers(&bias)?);
        let call = with_integer!(ty.dtype, |U| Int16LayerNorm {
            len,
            centred,
            eps: eps.round() as i64,
            limits
        }
        .bind::<U>(rows, rescales, bias));
        self.compute(call, about(&node.name(), &[x]), ty, &[0, 1]).map(Some)
    }
}
