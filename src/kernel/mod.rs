//! Numbers in slices. Kernels take slices and sizes, allocate nothing and need no `std`.
//!
//! Images are channels last: `[batch, depth, height, width, channels]`, so that vectors run across
//! channels whatever the window. A slice that is too short for its sizes is a bug in the caller,
//! and panics.

#[cfg(test)]
mod accuracy;
pub mod attention;
pub mod byte_weights;
#[cfg(any(feature = "std", test))]
pub mod chain;
pub mod conv;
pub mod copy;
pub mod depthwise;
mod depthwise_3x3;
pub mod dropout;
pub mod elementwise;
pub mod finish;
pub mod functions;
#[cfg(feature = "std")]
pub mod general;
pub mod geometry;
pub mod grid;
pub mod indexing;
pub mod int8;
pub mod matvec;
pub mod norm;
pub mod pad;
pub mod pairs;
pub mod panels;
pub mod plain;
pub mod pool;
pub mod product;
pub mod recurrent;
pub mod recurrent_gradient;
pub mod reduce;
pub mod resample;
mod row;
pub mod row_norm;
pub mod scan;
pub mod softmax;
pub mod sort;
pub mod stencil;
mod sweep;
#[cfg(test)]
mod testing;
mod tile;
pub mod unfold;
pub mod update;
pub mod walk;
pub mod winners;
#[cfg(any(feature = "std", test))]
pub mod winograd;
#[cfg(any(feature = "std", test))]
mod winograd_transforms;
