//! Quantization, as a pass from graph to graph.
//!
//! A quantized graph has the same `f32` ops between [`Quantize`](super::Op::Quantize) and
//! [`Dequantize`](super::Op::Dequantize) nodes, as in ONNX's QDQ form, and int8 constants. A back end makes an int8
//! step of an op whose operands are all dequantized and whose result is quantized at once.

pub mod params;
mod pass;
pub mod tables;
mod weights;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use pass::{Probe, quantize, rounding_points, steps};

use super::ValueId;

/// What the steps of a plan compute in.
#[derive(Clone, Debug, Default)]
pub struct Precision {
    pub mode: Mode,
    /// The outputs of the steps that stay as they were traced.
    pub kept: BTreeSet<ValueId>,
}

#[derive(Clone, Debug, Default)]
pub enum Mode {
    /// The types that the model has.
    #[default]
    Float,
    WeightOnly,
    /// With each value's least and largest element, if it was calibrated and those are finite.
    Int8(Arc<[Option<[f32; 2]>]>),
}
