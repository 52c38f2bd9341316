//! The steps that plans are made of, and the memory that they work in.
//!
//! A plan on a host and the code that it emits run these same steps. They are public only so that
//! emitted code can name them: that code is written anew by each build, and nothing here is stable.
#![allow(missing_docs)]

mod byte_weights;
mod check;
mod complex;
mod convolutions;
mod elementwise;
mod indexing;
mod int8;
mod memory;
mod movement;
mod pools;
mod products;
mod reductions;
mod resizing;
mod sequences;

pub use byte_weights::{ByteProduct, ByteSequences, ByteVectorProduct};
pub use check::{Check, RunError};
pub use complex::{FromParts, Part};
pub use convolutions::{Depthwise, DepthwiseSpread, Spread};
pub use elementwise::{Affine, Cast, Choose, Combine, Compare, Map};
pub use indexing::{IndexSelect, Scatter, ScatterAdd, Take};
pub use int8::{
    Dequantize, Int8Add, Int8AvgPool, Int8Conv, Int8Depthwise, Int8Linear, Int8MaxPool,
    Int8Softmax, Quantize, Table,
};
pub use memory::{Aligned, PlanElement, Rest, Weights, bytes_of, room_for, split, values_of};
pub use movement::Gather;
pub use pools::{AdaptiveWinners, AvgPool, FractionalWinners, MaxPool, Pick, Unpool, Winners};
#[cfg(feature = "std")]
pub(crate) use products::finish;
pub use products::{BatchedProduct, Pack, Product, VectorProduct};
pub use reductions::{Locate, Pairs, Reduce, Softmax, Sort};
pub use resizing::{GridSample, Pad, Resample, Unfold};
pub use sequences::{Attention, RowNorm, Stack};

pub use crate::kernel::elementwise::{Binary, Unary};
pub use crate::kernel::finish::Clip;
pub use crate::kernel::geometry::{Geometry, Span};
pub use crate::kernel::grid::Sampler;
pub use crate::kernel::indexing::Lookup;
pub use crate::kernel::int8::ending::Rescale;
pub use crate::kernel::int8::pool::Mean;
pub use crate::kernel::int8::rows::Coding;
pub use crate::kernel::pad::{Border, Frame, Surround};
pub use crate::kernel::pairs::Measure;
pub use crate::kernel::plain::Comparison;
pub use crate::kernel::pool::Divisor;
pub use crate::kernel::recurrent::{Cell, Sequences};
pub use crate::kernel::reduce::Fold;
pub use crate::kernel::scan::{Accumulated, Running, Scan};
pub use crate::kernel::stencil::{Filter, GridPadding, Sampling};
pub use crate::kernel::walk::Walk;
pub use crate::kernel::winners::Regions;
use crate::simd::Level;
pub use crate::simd::Operand;

/// How a step is run.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub(crate) level: Level,
    /// Where `out` starts in the step's whole output, when threads share that.
    pub(crate) start: usize,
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
