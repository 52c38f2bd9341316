//! Quantization, as a pass from graph to graph.
//!
//! A quantized graph has the same `f32` ops between [`Quantize`](super::Op::Quantize) and
//! [`Dequantize`](super::Op::Dequantize) nodes, as in ONNX's QDQ form, and integer constants. A back end makes an
//! integer step of an op whose operands are all dequantized and whose result is quantized at once.

mod domain;
pub mod equalize;
pub mod fake;
mod formats;
mod layers;
mod ops;
pub mod params;
mod pass;
mod ranges;
mod simulate;
mod structure;
pub mod tables;
mod weights;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use formats::WeightFormat;
pub use pass::quantize;
pub use ranges::union;
pub use simulate::{Rounding, simulate};
pub use structure::{Saturation, Structure};

use super::ValueId;
use crate::DType;

/// What the steps of a plan compute in. Its values are those of the `f32` graph.
#[derive(Clone, Debug, Default)]
pub struct Precision {
    pub mode: Mode,
    /// The outputs of the steps that stay as they were traced.
    pub kept: BTreeSet<ValueId>,
    /// The least widths of some tensors, by their [keys](Structure::key).
    pub widths: BTreeMap<ValueId, Width>,
}

impl Precision {
    /// The least width that `site` has been given.
    pub fn width(&self, site: Site) -> Width {
        match site {
            Site::Tensor(key) => self.widths.get(&key).copied().unwrap_or(Width::Int8),
            Site::Weights(step) => {
                if self.kept.contains(&step) {
                    Width::Float
                } else {
                    Width::Int8
                }
            }
        }
    }

    pub fn set_width(&mut self, site: Site, width: Width) {
        match site {
            Site::Tensor(key) => drop(self.widths.insert(key, width)),
            Site::Weights(step) if width == Width::Float => drop(self.kept.insert(step)),
            Site::Weights(step) => drop(self.kept.remove(&step)),
        }
    }

    pub fn calibration(&self) -> Option<&Calibration> {
        if let Mode::Integer(own) = &self.mode { Some(own) } else { None }
    }
}

#[derive(Clone, Debug, Default)]
pub enum Mode {
    /// The types that the model has.
    #[default]
    Float,
    WeightOnly(WeightFormat),
    Integer(Calibration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    Int8,
    Int16,
    Float,
}

impl Width {
    pub fn dtype(self) -> DType {
        match self {
            Self::Int8 => DType::I8,
            Self::Int16 => DType::I16,
            Self::Float => DType::F32,
        }
    }
}

/// A place where precision is lost, and can be raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    /// By its [key](Structure::key).
    Tensor(ValueId),
    /// By the output of their step.
    Weights(ValueId),
}

/// What calibration found, and how to use it.
#[derive(Clone, Debug)]
pub struct Calibration {
    /// By value, for each of [`Structure::observed`] that was never NaN.
    pub statistics: Arc<[Option<Statistics>]>,
    /// What was done to the graph before they were taken.
    pub equalization: Arc<[equalize::Pair]>,
    /// The least width of every tensor.
    pub width: Width,
    /// Whether an op is done in integers even if that takes more conversions.
    pub integers_only: bool,
    pub int8_range: Int8Range,
    pub corrects_bias: bool,
    pub covers_outliers: bool,
}

/// Which of a tensor's [`Statistics`] its bytes span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Int8Range {
    Seen,
    Clipped,
    WithHeadroom,
}

/// What a tensor was on the calibration data. Outliers count only where it says so.
#[derive(Clone, Debug)]
pub struct Statistics {
    /// Its least and largest element, which may be infinite.
    pub range: [f32; 2],
    pub range_with_outliers: [f32; 2],
    /// The range in which int8 has the least squared error.
    pub clipped: [f32; 2],
    /// The range that fresh samples may reach, going by how far the largest ones lie apart.
    pub with_headroom: [f32; 2],
    /// Whether the user has set the ranges.
    pub is_fixed: bool,
    pub least_magnitude: f32,
    /// For the operand of a softmax, the least of its rows' largest elements.
    pub least_peak: f32,
    /// How many elements were seen.
    pub count: usize,
    /// For the input of a layer, if enough of each channel was seen.
    pub channels: Vec<Channel>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Channel {
    pub mean: f64,
    pub mean_square: f64,
    /// The largest magnitude.
    pub largest: f32,
}
