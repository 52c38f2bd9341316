//! Scales and zero points, and what the integer kernels demand of them.

use super::Width;
use crate::graph::ir::Value;
use crate::graph::{Builder, Op, Quantization, ValueId};
use crate::runtime::QuantParams;
use crate::tensor::Array;
use crate::{DType, Result};

/// `i8` or `i16`, and what those stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuantType {
    pub dtype: DType,
    pub params: QuantParams,
}

/// Evaluates `$code` with `$name` as `i8` or `i16`.
macro_rules! with_integer {
    ($dtype:expr, |$name:ident| $code:expr) => {
        $crate::tensor::with_element!($dtype, [(I8, i8), (I16, i16)], |$name| $code)
    };
}
pub(crate) use with_integer;

impl QuantType {
    pub fn int8(params: QuantParams) -> Self {
        Self { dtype: DType::I8, params }
    }

    pub fn int16(scale: f32) -> Self {
        Self { dtype: DType::I16, params: QuantParams { scale, zero_point: 0 } }
    }

    pub fn of(value: &Value) -> Option<Self> {
        let Quantization::PerTensor(params) = value.quant? else { return None };
        Some(Self { dtype: value.ty.dtype, params })
    }

    /// The type of that `width` which spans `range` and zero, with a scale of at least `least`.
    pub fn covering([low, high]: [f32; 2], width: Width, least: f64) -> Option<Self> {
        /// Any scale does for a tensor of zeros, if the products of several such do not underflow.
        const SMALLEST: f64 = 1e-12;
        let (low, high, least) =
            (f64::from(low.min(0.0)), f64::from(high.max(0.0)), least.max(SMALLEST));
        let scale = ((high - low) / 255.0).max(least);
        let own = match width {
            Width::Int8 => Self::int8(QuantParams {
                scale: scale as f32,
                zero_point: (-128.0 - low / scale).round() as i8,
            }),
            Width::Int16 => Self::int16((high.max(-low) / 32_767.0).max(least) as f32),
            Width::Float => return None,
        };
        own.is_valid().then_some(own)
    }

    pub fn is_valid(self) -> bool {
        let QuantParams { scale, zero_point } = self.params;
        let steps = match (self.dtype, zero_point) {
            (DType::I8, _) => 255.0,
            (DType::I16, 0) => 32_768.0,
            _ => return false,
        };
        scale > 0.0 && scale.is_normal() && (scale * steps).is_finite()
    }

    pub fn width(self) -> Width {
        if self.dtype == DType::I8 { Width::Int8 } else { Width::Int16 }
    }

    pub fn scale(self) -> f64 {
        self.params.scale.into()
    }

    /// The nearest integers to the numbers of `array`, which keep their repeats.
    pub fn encode(self, array: &Array) -> Result<Array> {
        let distinct = array.view(array.layout.distinct()).contiguous()?;
        let mut out = Array::row_major(self.dtype, &distinct.sizes())?;
        with_integer!(self.dtype, |T| for (out, &own) in
            out.dense_mut::<T>().iter_mut().zip(distinct.dense())
        {
            *out = self.params.encode(own);
        });
        Ok(out.view(out.layout.broadcast(array.sizes())?))
    }

    /// Adds the `f32` constant `array` to a graph in this type.
    pub fn constant(self, builder: &mut Builder, array: &Array) -> Result<ValueId> {
        let (data, layout) = builder.data(&self.encode(array)?)?;
        Ok(builder.view(data, layout, Some(Quantization::PerTensor(self.params))))
    }

    pub fn quantize(self, builder: &mut Builder, x: ValueId) -> Result<ValueId> {
        let QuantParams { scale, zero_point } = self.params;
        match builder.graph.constant(x) {
            Some(array) => self.constant(builder, &array),
            None => builder.apply(Op::Quantize { to: self.dtype, scale, zero_point }, &[x]),
        }
    }

    /// `x`, quantized and dequantized again.
    pub fn round(self, builder: &mut Builder, x: ValueId) -> Result<ValueId> {
        self.quantize(builder, x).and_then(|integers| builder.apply(Op::Dequantize {}, &[integers]))
    }
}

/// The least scale of a sum, as a share of a term's: a larger multiplier would overflow.
pub const LEAST_SHARE: f64 = 1.0 / 32.0;
/// An accumulator cannot overflow with this many terms and a bias of this size.
pub const MOST_TERMS: usize = 1 << 15;
pub const LARGEST_BIAS: f64 = (1 << 29) as f64;
/// The same for 16-bit inputs, whose accumulators must stay under 2^39.
pub const MOST_WIDE_TERMS: usize = 1 << 16;
/// The largest window of a mean: a larger one's multiplier would be too coarse.
pub const MOST_TAPS: usize = 1 << 20;
/// A layer's multipliers count in 2^-32.
pub const ONE: f64 = (1_u64 << 32) as f64;

/// The power of two that a layer's multipliers are stored as multiples of, so that the `largest` takes 15 bits.
pub fn multiplier_unit(largest: f64) -> f64 {
    let units = (0..32).map(|shift| f64::from(1_u32 << shift));
    units.into_iter().find(|unit| largest / unit < 32_768.25).unwrap_or(f64::INFINITY)
}

/// Whether saturating at the ends of `params` does all that `activation` does.
pub fn saturates(params: QuantParams, activation: crate::runtime::Activation) -> bool {
    use crate::runtime::Activation::{None, Relu, Relu6};
    match activation {
        None => true,
        Relu => params.zero_point == i8::MIN,
        Relu6 => params.zero_point == i8::MIN && params.encode::<i8>(6.0) == i8::MAX,
    }
}
