//! The steps that plans are made of, and the memory that they work in.
//!
//! A plan on a host and the code that it emits run these same steps. A step is a struct and its `run`, which takes
//! its operands by name and type and writes `out`. `#[step]` reads that signature, and its options say the rest:
//! see `call::Call`. If `run` takes `scratch`, the step has `scratch_bytes`.
#![allow(clippy::too_many_arguments, reason = "a step takes each of its operands on its own")]

#[cfg(feature = "std")]
pub mod banded;
pub mod blob;
#[cfg(feature = "std")]
pub mod call;
mod check;
mod complex;
mod conv;
mod copy;
mod elementwise;
mod fixed_point;
mod fused;
mod gemm;
mod gradients;
#[cfg(feature = "std")]
pub mod host;
mod indexing;
mod int8;
mod lengths;
mod list;
mod memory;
mod pool;
mod reduce;
mod resize;
mod sequence;
mod signal;
#[cfg(feature = "std")]
pub mod source;
mod tflite;
mod tflite_signal;
mod training;
mod weight_only;

/// Lets emitted code name the steps, and a test find them all.
macro_rules! steps {
    ($($($module:ident)::+ { $($step:ident),* })*) => {
        $(pub use $($module)::+::{$($step),*};)*

        /// The name of each step that can be emitted.
        pub const KINDS: &[&str] = &[$($(stringify!($step),)*)*];
    };
}

steps! {
    check { Check }
    complex { ComplexPart, FromParts }
    conv { Col2im, Depthwise, DepthwiseTransposed, TransposedConv }
    copy { StridedCopy }
    elementwise { Affine, Cast, Combine, Compare, Map, Select }
    fixed_point { Int16Add, Int16AvgPool, Int16Conv, Int16Depthwise, Int16LayerNorm, Int16Linear, Int16MaxPool }
    fixed_point { IntegerAttention, IntegerMatMul, IntegerMul, IntegerRnn, IntegerSoftmax }
    fixed_point { InterpolatedTable, Requantize }
    fused { Elementwise }
    gemm { BatchedGemm, Gemm, Gemv }
    gradients { AttentionGradient, AvgPoolGradient, ConvWeightGradient, DepthwiseWeightGradient, IndexAdd }
    gradients { LayerNormGradient, MaxPoolGradient, PadGradient, RnnGradient, RnnRecord }
    training { AffineSum, ChannelSums, Dropout, Norm, Update }
    indexing { Gather, GatherColumns, IndexSelect, Scatter, ScatterAdd }
    int8 { Dequantize, LookupTable, Quantize }
    int8 { Int8Add, Int8AvgPool, Int8Conv, Int8Depthwise, Int8Linear, Int8MaxPool, Int8Softmax }
    pool { AvgPool, GatherPixels, MaxPool, Unpool }
    pool { AdaptiveMaxPoolIndices, FractionalMaxPoolIndices, MaxPoolIndices }
    reduce { ArgReduce, ArgSort, PairwiseDistance, Reduce, Softmax }
    resize { GridSample, Pad, Resample, Unfold }
    lengths { Append, Length, PadEnd, PadStart }
    sequence { Attention, LayerNorm, PartialAttention }
    tflite_signal { TfliteSignal }
    tflite { TfliteAdd, TfliteBinary, TfliteConv, TfliteGate, TfliteL2Norm, TfliteLogSoftmax, TfliteLstm, TfliteMatMul }
    tflite { TfliteQuantize, TfliteRamp, TfliteResize, TfliteSoftmax, TfliteSoftmax16, TfliteSumPool }
    weight_only { WeightOnlyGather, WeightOnlyGemm, WeightOnlyGemv, WeightOnlyRnn }
    crate::reduce::scan { Scan }
    crate::rnn { RnnLayer }
    crate::signal::fft { Fft }
    crate::signal::frames { FilterBank, OverlapAdd }
}

pub use check::RunError;
pub use fused::{Input, Instruction, StridedOperand};
pub use gemm::Format;
pub use lengths::{Prefix, check_length};
pub use list::List;
pub use memory::*;
pub use sequence::Stack;

pub use crate::conv::geometry::{Geometry, Span};
pub use crate::elementwise::plain::Comparison;
pub use crate::elementwise::update::Rule;
pub use crate::elementwise::{Binary, Unary};
pub use crate::fixed_point::attention::AttentionScales;
pub use crate::fixed_point::layer::Limits;
pub use crate::fixed_point::rnn::RnnScales;
pub use crate::fixed_point::{Requantizer, Rescale};
pub use crate::gemm::epilogue::Activation;
pub use crate::gemm::weight_only::{Bf16, F16, Nibbles};
pub use crate::int8::bands::Bands;
pub use crate::int8::pool::Mean;
pub use crate::int8::requantize::OutputScale;
pub use crate::int8::rows::QuantParams;
pub use crate::layout::indexing::Lookup;
pub use crate::layout::pad::{Border, Frame, Surround};
pub use crate::layout::strided::StridedIndex;
pub use crate::pool::Divisor;
pub use crate::pool::argmax::Regions;
pub use crate::reduce::Reduction;
pub use crate::reduce::pairwise::Metric;
pub use crate::reduce::scan::{Accumulated, Running};
pub use crate::resize::grid_sample::Sampler;
pub use crate::resize::stencil::{Filter, GridPadding, Sampling};
pub use crate::rnn::Cell;
pub use crate::rnn::backward::Undoing;
pub use crate::signal::fft::Transform;
use crate::simd::Level;
pub use crate::simd::Operand;
pub use crate::tflite::elementwise::{Arithmetic, GateScale, Operation, Ramp};
pub use crate::tflite::lstm::LstmScales;
pub use crate::tflite::resize::Positions;
pub use crate::tflite::signal::{Signal, Smoothing};
pub use crate::tflite::{Multiplier, OutputStage};

/// The most operands that a step has.
pub const MAX_OPERANDS: usize = 8;
/// Costs count copies of one element. Vector multiply-adds are this many times quicker.
pub const MULTIPLY_ADDS_PER_COPY: usize = 6;
/// So many elements are a whole number of cache lines.
pub const LINES: usize = 64;

/// The cost of `len` sums of `k` products each.
#[cfg(feature = "std")]
fn gemm_cost(len: usize, k: usize) -> usize {
    len.saturating_add(len.saturating_mul(k) / MULTIPLY_ADDS_PER_COPY)
}

/// How a step is run.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub level: Level,
    /// Where `out` starts in the step's whole output, when threads share that.
    pub start: usize,
    /// The length that this run was given, if its plan takes one.
    pub length: usize,
    /// Whether to use the kernels that take the least flash.
    pub compact: bool,
}

impl Context {
    /// Whole steps, with the best instructions of this CPU.
    #[inline(always)]
    pub fn detect() -> Self {
        Self { level: Level::best(), start: 0, length: 0, compact: false }
    }

    /// The items, of `item_len` elements each, that `out` holds.
    #[inline(always)]
    fn items<T>(self, out: &[T], item_len: usize) -> core::ops::Range<usize> {
        self.start / item_len..(self.start + out.len()) / item_len
    }

    /// Writes `function` of each element of `x` that lines up with `out`.
    #[inline(always)]
    fn map<T: Copy, U>(self, x: &[T], out: &mut [U], function: impl Fn(T) -> U) {
        let pairs = out.iter_mut().zip(&x[self.start..]);
        self.level.vectorise(
            #[inline(always)]
            move || {
                for (out, &x) in pairs {
                    *out = function(x);
                }
            },
        );
    }

    /// The part of an operand that lines up with `out`.
    #[inline(always)]
    fn part<T>(self, operand: Operand<'_, T>) -> Operand<'_, T> {
        match operand {
            Operand::Slice(values) => Operand::Slice(&values[self.start..]),
            other => other,
        }
    }
}

/// Whether this is the version of the crate that emitted some code.
pub const fn is_version(emitter: &str) -> bool {
    emitter.as_bytes().eq_ignore_ascii_case(env!("CARGO_PKG_VERSION").as_bytes())
}

/// Emitted code names this, and so gets the warning. One from a build script would be hidden.
#[cfg_attr(
    unknown_core,
    deprecated = "this build has no DSP or Helium kernels, as its target does not say which core it is for: add `-Ctarget-cpu=cortex-m33`, \
                  `cortex-m55` or the like to `rustflags` in .cargo/config.toml, or `-Ctarget-feature=-dsp` for a core that has neither"
)]
pub const FAST_KERNELS: () = ();
