//! The steps that plans are made of, and the memory that they work in.
//!
//! A plan on a host and the code that it emits run these same steps. They are public only so that
//! emitted code can name them: that code is written anew by each build, and nothing here is stable.
#![allow(missing_docs)]

mod check;
mod complex;
mod conv;
mod copy;
mod elementwise;
mod gemm;
mod indexing;
mod int8;
mod memory;
mod pool;
mod reduce;
mod resize;
mod sequence;
mod weight_only;

pub use check::{Check, RunError};
pub use complex::{FromParts, Part};
pub use conv::{Depthwise, DepthwiseSpread, Spread};
pub use copy::Gather;
pub use elementwise::{Affine, Cast, Choose, Combine, Compare, Map};
#[cfg(feature = "std")]
pub use gemm::finish;
pub use gemm::{BatchedProduct, Pack, Product, VectorProduct};
pub use indexing::{IndexSelect, Scatter, ScatterAdd, Take};
pub use int8::{
    Dequantize, Int8Add, Int8AvgPool, Int8Conv, Int8Depthwise, Int8Linear, Int8MaxPool,
    Int8Softmax, Quantize, Table,
};
pub use memory::{Aligned, PlanElement, Rest, Weights, bytes_of, room_for, split, values_of};
pub use pool::{AdaptiveWinners, AvgPool, FractionalWinners, MaxPool, Pick, Unpool, Winners};
pub use reduce::{Locate, Pairs, Reduce, Softmax, Sort};
pub use resize::{GridSample, Pad, Resample, Unfold};
pub use sequence::{Attention, RowNorm, Stack};
pub use weight_only::{ByteProduct, ByteSequences, ByteVectorProduct};

pub use crate::conv::geometry::{Geometry, Span};
pub use crate::elementwise::plain::Comparison;
pub use crate::elementwise::{Binary, Unary};
pub use crate::gemm::epilogue::Clip;
pub use crate::int8::pool::Mean;
pub use crate::int8::requantize::Rescale;
pub use crate::int8::rows::Coding;
pub use crate::layout::indexing::Lookup;
pub use crate::layout::pad::{Border, Frame, Surround};
pub use crate::layout::strided::Walk;
pub use crate::pool::Divisor;
pub use crate::pool::argmax::Regions;
pub use crate::reduce::Fold;
pub use crate::reduce::pairwise::Measure;
pub use crate::reduce::scan::{Accumulated, Running, Scan};
pub use crate::resize::grid_sample::Sampler;
pub use crate::resize::stencil::{Filter, GridPadding, Sampling};
pub use crate::rnn::{Cell, Sequences};
use crate::simd::Level;
pub use crate::simd::Operand;

/// How a step is run.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub level: Level,
    /// Where `out` starts in the step's whole output, when threads share that.
    pub start: usize,
}

impl Context {
    /// Whole steps, with the best instructions of this CPU.
    #[inline]
    pub fn detect() -> Self {
        Self { level: Level::best(), start: 0 }
    }

    /// The items, of `item_len` elements each, that `out` holds.
    #[inline]
    fn items<T>(self, out: &[T], item_len: usize) -> core::ops::Range<usize> {
        self.start / item_len..(self.start + out.len()) / item_len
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
