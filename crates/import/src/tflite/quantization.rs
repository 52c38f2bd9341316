//! Scales and zero points, and the multipliers, limits and tables that TFLite makes of them.
//!
//! Which products are taken in `f32` and which in `f64` shows in the results, so each is as in TFLite Micro.

use shapewise::DType;
use shapewise::plan::import::{Op, TfliteOp, Value};
use shapewise::runtime::{Multiplier, OutputStage, Ramp};

use super::schema::{Tensor, Type};
use crate::error::{Outcome, need, unsupported};
use crate::graph::Graph;

/// What the integers of a tensor stand for, as the graph holds them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    pub dtype: DType,
    pub scale: f32,
    pub zero_point: i32,
}

/// The least and the greatest integer of `dtype`.
pub fn range(dtype: DType) -> [i32; 2] {
    let most = i32::MAX >> (32 - 8 * dtype.size().min(4));
    [!most, most]
}

/// It only saturates.
pub fn plain_stage(dtype: DType) -> OutputStage {
    let [low, high] = range(dtype);
    OutputStage { zero_point: 0, low, high }
}

pub fn multiplier(real: f64) -> Outcome<Multiplier> {
    Multiplier::of(real).map_or_else(|| unsupported("its scales are too far apart"), Ok)
}

impl Tensor<'_> {
    /// How much less the graph's integers are than the file's.
    pub fn offset(&self) -> i32 {
        if self.ty == Type::U8 { 128 } else { 0 }
    }

    /// The scale and zero point of its first channel, as the file has them, if they make sense.
    pub fn declared_quantization(&self) -> Option<(f32, i32)> {
        let dtype =
            self.ty.dtype().filter(|own| matches!(own, DType::I8 | DType::I16 | DType::I32))?;
        let (scale, zero_point) = (self.scales.get(0)?, self.zero_points.get(0).unwrap_or(0));
        let [low, high] = range(dtype).map(|end| i64::from(end + self.offset()));
        (scale > 0.0 && scale.is_finite() && (low..=high).contains(&zero_point))
            .then_some((scale, zero_point as i32))
    }

    pub fn quantization(&self) -> Outcome<Quantization> {
        need(self.scales.len() <= 1, "a tensor that is no weight has a scale for each channel")?;
        match (self.ty.dtype(), self.declared_quantization()) {
            (Some(dtype), Some((scale, zero_point))) => {
                Ok(Quantization { dtype, scale, zero_point: zero_point - self.offset() })
            }
            _ if self.scales.len() == 0 => {
                unsupported(format!("a tensor of {} has no scale", self.ty))
            }
            _ => unsupported("a scale or a zero point is out of range"),
        }
    }

    /// The integer that stands for 0, also if there is no scale.
    pub fn zero(&self) -> i32 {
        self.declared_quantization().map_or(0, |(_, zero_point)| zero_point) - self.offset()
    }

    /// The scale of each of a weight's channels, which lie along `axis`, and their one zero point.
    pub fn channel_scales(&self, axis: usize) -> Outcome<(Vec<f32>, i8)> {
        let sizes = self.sizes()?;
        let Some(&channels) = sizes.get(axis) else {
            return unsupported("a weight has too few axes");
        };
        if self.scales.len() <= 1 {
            let own = self.quantization()?;
            return Ok((vec![own.scale; channels], narrow_zero_point(own)?));
        }
        // Some writers give an axis that is not there, or leave it at 0 where that has one item.
        let is_other = |own: usize| own != axis && sizes.get(own).is_some_and(|&size| size > 1);
        need(
            self.scales.len() == channels && !usize::try_from(self.axis).is_ok_and(is_other),
            "a weight's scales are not one for each output channel",
        )?;
        need(
            self.zero_points.iter().take(channels).all(|own| own == i64::from(self.offset())),
            "a weight has a zero point for each channel",
        )?;
        need(
            self.scales.iter().all(|scale| scale >= 0.0 && scale.is_finite()),
            "a scale is out of range",
        )?;
        Ok((self.scales.iter().collect(), 0))
    }
}

/// The zero point of an operand of a product.
pub fn narrow_zero_point(own: Quantization) -> Outcome<i8> {
    need(own.dtype == DType::I8 || own.zero_point == 0, "an operand of 16 bits has a zero point")
        .map(|()| own.zero_point as i8)
}

impl Quantization {
    pub fn scale(self) -> f64 {
        self.scale.into()
    }

    /// It saturates at the integers that stand for `limits`, which may be infinite.
    pub fn stage(self, limits: [f64; 2]) -> OutputStage {
        let [least, most] = range(self.dtype);
        let [low, high] = limits.map(|limit| {
            i64::from(self.zero_point)
                .saturating_add((limit as f32 / self.scale).round() as i64)
                .clamp(least.into(), most.into()) as i32
        });
        OutputStage { zero_point: self.zero_point, low, high }
    }

    pub fn whole(self) -> OutputStage {
        OutputStage { zero_point: self.zero_point, ..plain_stage(self.dtype) }
    }
}

impl Graph {
    /// Any `function` of the bytes `x`, whose results `to` holds. Tables in a row become one.
    pub fn tabulate(
        &mut self,
        x: Value,
        to: DType,
        function: impl Fn(i32) -> i32,
    ) -> Outcome<Value> {
        need(matches!(x.dtype, DType::I8 | DType::U8), "it does not take these element types")?;
        let every = |dtype| {
            (0..=u8::MAX).map(move |bits| {
                if dtype == DType::U8 { bits.into() } else { i32::from(bits.cast_signed()) }
            })
        };
        let (root, given) = match self.producer(x) {
            Some((Op::Tflite { op: TfliteOp::Lookup {} }, operands)) => {
                (operands[0], self.elements(operands[1])?)
            }
            _ => (x, self.elements(x)?),
        };
        let entries: Vec<_> =
            given.unwrap_or_else(|| every(x.dtype).collect()).into_iter().map(function).collect();
        if !self.is_constant(x) && root.dtype == to && entries.iter().copied().eq(every(to)) {
            return Ok(root);
        }
        if root != x {
            self.absorb_origin(x);
        }
        let entries = self.constant(entries)?;
        let entries = self.cast(entries, to)?;
        if self.is_constant(x) {
            self.reshape(entries, &x.sizes)
        } else {
            self.tflite(TfliteOp::Lookup {}, &[root, entries])
        }
    }

    /// A function of real numbers as such a table.
    pub fn tabulate_real(
        &mut self,
        x: Value,
        [from, to]: [Quantization; 2],
        function: impl Fn(f32) -> f32,
    ) -> Outcome<Value> {
        self.tabulate(x, to.dtype, |byte| {
            let steps =
                (function(from.scale * (byte - from.zero_point) as f32) * (1.0 / to.scale)).round();
            to.whole().apply(steps.clamp(-1e6, 1e6) as i32)
        })
    }

    pub fn ramp(&mut self, x: Value, to: DType, ramp: Ramp) -> Outcome<Value> {
        if x.dtype == DType::I8 {
            self.tabulate(x, to, |byte| ramp.apply(byte))
        } else {
            self.tflite(TfliteOp::Ramp { to, ramp }, &[x])
        }
    }

    /// `x` less `zero_point`, times `factor`.
    pub fn rescale(
        &mut self,
        (x, zero_point): (Value, i32),
        factor: Multiplier,
        to: DType,
        output: OutputStage,
    ) -> Outcome<Value> {
        self.ramp(x, to, Ramp { zero_point, negative: factor, positive: factor, output })
    }

    /// `x` within the limits of `stage`.
    pub fn limit(&mut self, x: Value, stage: OutputStage) -> Outcome<Value> {
        let stage = OutputStage { zero_point: 0, ..stage };
        if stage == plain_stage(x.dtype) {
            Ok(x)
        } else {
            self.rescale((x, 0), Multiplier::ONE, x.dtype, stage)
        }
    }

    /// A value as the graph holds it, from one of the file's type.
    pub fn held(&mut self, x: Value) -> Outcome<Value> {
        if x.dtype == DType::U8 { self.tabulate(x, DType::I8, |byte| byte - 128) } else { Ok(x) }
    }

    /// The reverse, for a tensor of `ty`.
    pub fn declared(&mut self, x: Value, ty: Type) -> Outcome<Value> {
        if ty == Type::U8 { self.tabulate(x, DType::U8, |byte| byte + 128) } else { Ok(x) }
    }

    pub fn tflite(&mut self, op: TfliteOp, operands: &[Value]) -> Outcome<Value> {
        self.op(Op::Tflite { op }, operands)
    }
}
