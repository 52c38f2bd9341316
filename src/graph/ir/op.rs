//! The ops of a graph.

use std::sync::Arc;

use super::{TensorType, TfliteOp, Training};
use crate::DType;
use crate::graph::file::attribute::{Attribute, Cursor, Omissible, Parsed};
use crate::ops::layout::view::View;
use crate::ops::resize::resample::Kind;
use crate::runtime::{
    Binary, Cell, Comparison, Divisor, Filter, GridPadding, Length, Metric, Reduction, Running,
    Signal, Surround, Transform, Unary,
};
use crate::shape::WindowSizes;
use crate::tensor::{Axes, Function};

/// Declares each op with its name and attributes, which are also how plan files spell it.
macro_rules! ops {
    ($(#[$about:meta])* enum $enum:ident; $($(#[$doc:meta])* $op:ident $name:literal { $($field:ident: $type:ty),* })*) => {
        $(#[$about])*
        #[doc(hidden)]
        #[derive(Clone, Debug)]
        pub enum $enum {
            $($(#[$doc])* $op { $($field: $type),* },)*
        }

        impl $enum {
            #[cfg(test)]
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            pub(crate) fn name(&self) -> &'static str {
                match self {
                    $(Self::$op { .. } => $name,)*
                }
            }

            /// Its attributes as text, each after a space.
            pub(crate) fn attributes(&self) -> String {
                let mut text = String::new();
                match self {$(
                    Self::$op { $($field),* } => {$(
                        text += &$field.field(stringify!($field));
                    )*}
                )*}
                text
            }

            pub(crate) fn parse(name: &str, attributes: &mut Cursor<'_>) -> Parsed<Self> {
                match name {
                    $($name => Ok(Self::$op { $($field: attributes.field(stringify!($field))?),* }),)*
                    _ => Err(format!("there is no op {name:?}")),
                }
            }
        }
    };
}

pub(super) use ops;

ops! {
    /// An op with its attributes. Weights are operands like any other, and operands of an elementwise op have
    /// one shape. Images are `[batch, channels, ..]` with one to three more axes.
    enum Op;

    Unary "unary" { function: Unary }
    Binary "binary" { function: Binary }
    Compare "compare" { comparison: Comparison }
    /// Its second operand where its first is true, and else its third.
    Select "select" {}
    Cast "cast" { to: DType }
    ComplexPart "complex_part" { imaginary: bool }
    Complex "complex" {}
    /// Passes on truth values, and stops the run unless all are true.
    Check "check" { requirement: Requirement }
    /// To `i8`, or to `i16` with a zero point of 0.
    Quantize "quantize" { to: DType, scale: f32, zero_point: i8 }
    Dequantize "dequantize" {}

    Reshape "reshape" { sizes: Axes }
    Permute "permute" { order: Axes }
    Broadcast "broadcast" { sizes: Axes }
    Narrow "narrow" { axis: usize, start: usize, len: usize }
    StepBy "step_by" { axis: usize, step: usize }
    Concat "concat" { axis: usize }
    /// It has a margin before and after each axis. A negative one crops.
    Pad "pad" { margins: Vec<[isize; 2]>, mode: Surround, fill: f64 }
    PixelShuffle "pixel_shuffle" { factor: usize }
    PixelUnshuffle "pixel_unshuffle" { factor: usize }
    /// Of `[batch, channels, pixels]`.
    ChannelShuffle "channel_shuffle" { groups: usize }
    /// Picks whole items by a list of indices.
    IndexSelect "index_select" { axis: usize }
    /// Picks an element for each index.
    Gather "gather" { axis: usize }
    /// Its operands are a tensor, indices, and a value for each index.
    Scatter "scatter" { axis: usize, add: bool }

    /// It keeps its axes with size 1, as does the next.
    Reduce "reduce" { reduction: Reduction, axes: Axes }
    ArgReduce "arg_reduce" { reduction: Reduction, axis: usize }
    Scan "scan" { running: Running, reversed: bool, axis: usize }
    /// Positions along `axis`, of which the first `keep` are in sorted order.
    ArgSort "arg_sort" { axis: usize, descending: bool, keep: usize }
    Softmax "softmax" { log: bool, axis: usize }
    /// From `[batch, rows, k]` and `[batch, others, k]` to `[batch, rows, others]`.
    PairwiseDistance "pairwise_distance" { metric: Metric, power: f64 }

    /// Two matrices or equal batches of them and, optionally, a bias for each column.
    MatMul "matmul" {}
    /// Images, a weight in PyTorch's shape and, optionally, a bias. So has the next.
    Conv "conv" { windows: Vec<WindowSizes>, groups: usize }
    ConvTranspose "conv_transpose" { windows: Vec<WindowSizes>, groups: usize }
    Unfold "unfold" { windows: Vec<WindowSizes> }
    Fold "fold" { windows: Vec<WindowSizes>, sizes: Axes }

    MaxPool "max_pool" { windows: Vec<WindowSizes> }
    AvgPool "avg_pool" { windows: Vec<WindowSizes>, divisor: Divisor }
    /// It has two outputs, as have the next two: the maxima, and as `i32` the pixel of each.
    MaxPoolWithIndices "max_pool_with_indices" { windows: Vec<WindowSizes> }
    AdaptiveMaxPool "adaptive_max_pool" { sizes: Axes }
    /// Its second operand has a number from 0 to 1 for each image, channel and spatial axis.
    FractionalMaxPool "fractional_max_pool" { kernel: Axes, sizes: Axes }
    MaxUnpool "max_unpool" { sizes: Axes }
    /// Interpolates one axis from `input` to `output` items or, `transposed`, gives each output back to its inputs.
    Resample "resample" {
        axis: usize, filter: Kind, input: usize, output: usize, factor: Option<f64>, align_corners: bool,
        antialias: bool, transposed: bool
    }
    GridSample "grid_sample" { filter: Filter, padding: GridPadding, align_corners: bool }

    /// Its operands are a batch, and each channel's weight, bias, mean and variance.
    BatchNorm "batch_norm" { eps: f64 }
    /// Of each row of a matrix, with an optional weight and bias. It is RMS norm unless it is `centred`.
    LayerNorm "layer_norm" { centred: bool, eps: f64 }
    /// Equal batches of queries, keys, values and, optionally, a bias for the scores. In a quantized bias, the least
    /// `i16` may be taken for minus infinity.
    Attention "attention" { scale: f64, causal: bool }
    /// The input's share of each gate, `[batch, steps, gates × hidden]`; PyTorch's `weight_hh`; the bias inside a GRU's
    /// last gate; and the states before the first step. It gives the states after each step.
    Rnn "rnn" { cell: Cell, cell_clip: Omissible<f32> }

    /// Its operands are queries, keys, values, as `i64` how many queries and how many keys count, and optionally a bias. The keys and
    /// values may have fewer heads. The rows of the other queries are unspecified.
    PartialAttention "partial_attention" { scale: f64, causal: bool }

    /// Of `len` samples on the last axis.
    Fft "fft" { transform: Transform, len: usize }
    /// From `[.., samples]` to `[.., frames, len]`.
    Frames "frames" { len: usize, hop: usize }
    /// The reverse. With a weight for each sample of a frame, it divides by the sum of those that overlap.
    OverlapAdd "overlap_add" { hop: usize }
    /// Of `[.., bins]` and `[filters, bins]`, whose zeros at either end of a filter take no part. With a floor and an offset, it gives
    /// `ln(max(sum, floor) + offset)`.
    FilterBank "filter_bank" { log: Option<[f64; 2]> }
    /// An op of TFLite Micro's audio front end. It gives `len` elements for each frame, which is the last axis.
    Signal "signal" { op: Signal, len: usize }

    /// Its operand, of which only the first `length` of each `size` items count.
    Bounded "bounded" { axis: usize, size: usize, length: Length }
    /// As one `i64`. Its operand is an input that has the length.
    Length "length" { length: Length }
    /// Makes padding of the first `start` items, less `advance` times its second operand.
    PadStart "pad_start" { axis: usize, start: usize, advance: usize, mode: Surround, fill: f64 }
    /// In each `size` items, keeps as many as its second operand says, and makes padding of the next `count`. The others are unspecified.
    PadEnd "pad_end" { axis: usize, size: usize, count: usize, mode: Surround, fill: f64 }
    /// Its operands are a cache, new items, how many items the cache has, and how many of the new count. What follows those is unspecified.
    Append "append" { axis: usize }

    /// Integer arithmetic that rounds as TFLite Micro does.
    Tflite "tflite" { op: TfliteOp }

    Training "training" { op: Training }

    /// An op that only its own code can compute.
    Custom "custom" { function: CustomFunction }
}

impl Op {
    /// The view that it is, if it is one.
    pub(crate) fn as_view(&self) -> Option<View> {
        Some(match *self {
            Self::Reshape { sizes } => View::Reshape(sizes),
            Self::Permute { order } => View::Permute(order),
            Self::Broadcast { sizes } => View::Broadcast(sizes),
            Self::Narrow { axis, start, len } => View::Narrow { axis, start, len },
            Self::StepBy { axis, step } => View::Step { axis, step },
            _ => return None,
        })
    }

    /// Whether each element of its output is one of its only operand's, whatever their values.
    pub(crate) fn only_moves(&self) -> bool {
        use Op::{ChannelShuffle, PixelShuffle, PixelUnshuffle};
        self.as_view().is_some()
            || matches!(self, PixelShuffle { .. } | PixelUnshuffle { .. } | ChannelShuffle { .. })
    }

    pub(crate) fn is_elementwise(&self) -> bool {
        use Op::{Binary, Compare, Select, Unary};
        matches!(self, Unary { .. } | Binary { .. } | Compare { .. } | Select {})
    }
}

/// An eager op, and the type that it gave when it was traced.
#[derive(Clone, Debug)]
pub struct CustomFunction {
    pub(crate) function: Arc<dyn Function>,
    pub(crate) output: TensorType,
}

/// What an op demands of its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Requirement {
    BceInput,
    BceTarget,
    Variance,
    PoolSamples,
    Divisor,
    Radicand,
    WithinLength,
}

impl Requirement {
    /// The op, and what it says if this is not met.
    pub(crate) fn message(self) -> (&'static str, &'static str) {
        match self {
            Self::BceInput => ("bce", "each input must be from 0 to 1"),
            Self::BceTarget => ("bce", "each target must be from 0 to 1"),
            Self::Variance => ("gaussian_nll", "a variance is negative"),
            Self::PoolSamples => ("fractional_max_pool", "the random samples must be from 0 to 1"),
            Self::Divisor => ("div", "an integer divisor is 0"),
            Self::Radicand => ("rsqrt", "a quantized input is negative"),
            Self::WithinLength => ("index", "an index is past the length of this run"),
        }
    }
}
