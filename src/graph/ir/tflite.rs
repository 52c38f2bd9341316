//! The integer ops of imported TFLite models.
//!
//! Ops between `quantize` and `dequantize` say what is computed, and leave the rounding to the back end. These say how each
//! bit comes about, so their operands are plain integers, and what was a scale is a multiplier.

use super::TensorType;
use super::geometry::image_sizes;
use super::infer::Operands;
use super::op::ops;
use crate::DType::{self, F32, I8, I16, I32, I64, U8};
use crate::Result;
use crate::graph::file::attribute::{Attribute, Cursor, Parsed};
use crate::runtime::{Arithmetic, GateScale, LstmScales, Multiplier, OutputStage, Positions, Ramp};
use crate::shape::WindowSizes;

ops! {
    /// No operand may be empty.
    enum TfliteOp;

    Quantize "quantize" { to: DType, scale: f32, output: OutputStage }
    /// Its operands are bytes, and a table of 256 entries for their bits.
    Lookup "lookup" {}
    Ramp "ramp" { to: DType, ramp: Ramp }
    /// The sigmoid or the hyperbolic tangent of `i16`, in 2^-15.
    Gate "gate" { tanh: bool, scale: GateScale }
    Binary "binary" { arithmetic: Arithmetic }

    /// Images, a weight, a bias in the type of the sums, and `[channels, 2]` mantissas and exponents. The zero points are
    /// the first two's.
    Conv "conv" { windows: Vec<WindowSizes>, groups: usize, zero_points: [i8; 2], to: DType, output: OutputStage }
    /// From `[batch, rows, k]` and `[batch, columns, k]` to `[batch, rows, columns]`.
    MatMul "matmul" { zero_points: [i8; 2], multiplier: Multiplier, output: OutputStage }
    MaxPool "max_pool" { windows: Vec<WindowSizes> }
    /// Each window's sum or `mean`, less the zero point. Padding does not count.
    SumPool "sum_pool" { windows: Vec<WindowSizes>, zero_point: i32, mean: bool, multiplier: Multiplier, output: OutputStage }
    /// Of `[batch, height, width, channels]`.
    ResizeBilinear "resize_bilinear" { positions: [Positions; 2] }

    /// Along the last axis, as is the next.
    Softmax "softmax" { to: DType, log: bool, scale: Multiplier }
    L2Norm "l2_norm" { zero_point: i8, scales_first: bool }
    /// Its operands are `[batch, steps, inputs]`; the input's weights, the recurrent ones and the bias, of all gates; and the
    /// hidden and cell states as `i16`. It gives the hidden state after each step and then the last cell state, as `i16`.
    Lstm "lstm" { scales: LstmScales }
}

impl Attribute for TfliteOp {
    fn text(&self) -> String {
        format!("{}{}", self.name(), self.attributes())
    }

    fn parse(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        Self::parse(cursor.word(), cursor)
    }
}

/// Fails unless `stage` gives only numbers that `dtype` holds.
fn fits(check: &Operands<'_>, stage: OutputStage, dtype: DType) -> Result<()> {
    check.types(matches!(dtype, I8 | I16 | I32))?;
    let most = i32::MAX >> (32 - 8 * dtype.size());
    check.need(
        !most <= stage.low && stage.low <= stage.high && stage.high <= most,
        "its limits are out of range",
    )
}

impl TfliteOp {
    pub(super) fn arity(&self) -> usize {
        use TfliteOp::*;
        match self {
            Quantize { .. } | Ramp { .. } | Gate { .. } | Softmax { .. } | L2Norm { .. } => 1,
            MaxPool { .. } | SumPool { .. } | ResizeBilinear { .. } => 1,
            Lookup {} | Binary { .. } | MatMul { .. } => 2,
            Conv { .. } => 4,
            Lstm { .. } => 6,
        }
    }

    pub(super) fn output(&self, check: &Operands<'_>) -> Result<TensorType> {
        let (op, operands, x) = (check.0, check.1, check.1[0]);
        let (rank, other) = (x.sizes.len(), operands[operands.len().min(2) - 1]);
        let narrow = || check.types(matches!(x.dtype, I8 | I16));
        check.need(operands.iter().all(|own| own.len() > 0), "an operand is empty")?;
        Ok(match *self {
            Self::Quantize { to, output, .. } => {
                check.types(x.dtype == F32 && to != I32).and(fits(check, output, to))?;
                x.with_dtype(to)
            }
            Self::Lookup {} => {
                check.types(matches!(x.dtype, I8 | U8))?;
                check.shapes(*other.sizes == [256]).map(|()| x.with_dtype(other.dtype))?
            }
            Self::Ramp { to, ramp } => {
                check.types(matches!(x.dtype, I8 | I16 | I32)).and(fits(check, ramp.output, to))?;
                x.with_dtype(to)
            }
            Self::Gate { .. } => check.types(x.dtype == I16).map(|()| x)?,
            Self::Binary { arithmetic } => {
                check.alike().and(fits(check, arithmetic.output, x.dtype)).map(|()| x)?
            }

            Self::Conv { to, output, .. } => {
                let types = (x.dtype, other.dtype, operands[2].dtype, to);
                check.types(matches!(
                    types,
                    (I8, I8, I32, I8 | I16) | (I16, I8, I32 | I64, I16) | (I16, I16, I32, I8)
                ))?;
                check.types(operands[3].dtype == I32).and(fits(check, output, to))?;
                let conv = op.conv(operands)?;
                check.shapes(*operands[3].sizes == [conv.outputs, 2])?;
                TensorType {
                    dtype: to,
                    sizes: image_sizes(x.sizes, conv.outputs, conv.geometry.output),
                }
            }
            Self::MatMul { output, .. } => {
                narrow()
                    .and(check.types(other.dtype == x.dtype))
                    .and(fits(check, output, x.dtype))?;
                check.shapes(
                    rank == 3
                        && other.sizes.len() == 3
                        && x.sizes.without(1) == other.sizes.without(1),
                )?;
                x.with_sizes(x.sizes.with(2, other.sizes[1]))
            }
            Self::MaxPool { ref windows } | Self::SumPool { ref windows, .. } => {
                narrow()?;
                if let Self::SumPool { output, .. } = *self {
                    fits(check, output, x.dtype)?;
                }
                let pixels = op.window_geometry(x.sizes, windows)?.output;
                x.with_sizes(image_sizes(x.sizes, x.sizes[1], pixels))
            }
            Self::ResizeBilinear { positions: [rows, columns] } => {
                narrow().and(check.shapes(rank == 4 && rows.count > 0 && columns.count > 0))?;
                x.with_sizes(x.sizes.with(1, rows.count).with(2, columns.count))
            }

            Self::Softmax { to, log, scale } => {
                check.types(matches!((x.dtype, to, log), (I8, I8, _) | (I8 | I16, I16, false)))?;
                check.need(
                    rank > 0 && scale.mantissa >= 0,
                    "it needs an axis, and a scale that is not negative",
                )?;
                x.with_dtype(to)
            }
            Self::L2Norm { .. } => {
                check.types(x.dtype == I8).and(check.shapes(rank > 0)).map(|()| x)?
            }
            Self::Lstm { scales } => {
                let types = operands.iter().map(|own| own.dtype);
                narrow().and(check.types(types.eq([
                    x.dtype,
                    I8,
                    I8,
                    if x.dtype == I8 { I32 } else { I64 },
                    I16,
                    I16,
                ])))?;
                fits(check, scales.output, x.dtype).and(check.shapes(rank == 3))?;
                let (gates, batch) = (operands[3].len(), x.sizes[0]);
                let (units, sizes) = (gates / 4, operands[1..].iter().map(|own| &*own.sizes));
                let state = &[batch, units][..];
                check.shapes(sizes.eq([
                    &[gates, x.sizes[2]],
                    &[gates, units],
                    &[4 * units][..],
                    state,
                    state,
                ]))?;
                TensorType { dtype: I16, sizes: x.sizes.ending_in(&[x.sizes[1] + 1, units]) }
            }
        })
    }
}
