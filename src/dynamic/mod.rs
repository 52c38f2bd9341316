//! THNN's calls on [`DynTensor`](crate::DynTensor)s: the caller owns each result, and runs the
//! backward pass by hand.
//!
//! Each pool is a pair, `NAME_update_output` and `NAME_update_grad_input`. Layers with weights have
//! a third call, `NAME_acc_grad_parameters`. They run the kernels of the typed ops.
//!
//! ```
//! use shapewise::dynamic::*;
//! use shapewise::prelude::*;
//!
//! let input = DynTensor::from_vec(&[1, 2, 4], vec![1.0_f32, 5.0, 2.0, 0.0, 3.0, 4.0, 8.0, 7.0])?;
//! let (mut output, mut indices, mut grad_input) = Default::default();
//! let (two, none) = (Spatial::all(2), Spatial::all(0));
//!
//! spatial_max_pooling_update_output(&input, &mut output, &mut indices, two, two, none, false)?;
//! assert_eq!((output.to_vec(), indices.to_vec()), (vec![5.0, 8.0], vec![1, 6]));
//!
//! let ones = DynTensor::ones(output.sizes())?;
//! spatial_max_pooling_update_grad_input(&input, &ones, &mut grad_input, &indices, two, two, none, false)?;
//! assert_eq!(grad_input.to_vec(), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
//! # Ok::<(), shapewise::Error>(())
//! ```
//!
//! # Buffers
//!
//! A call resizes and fills each `&mut` tensor. It keeps the tensor's storage if that is large
//! enough and no clone or view shares it. Working memory stays with the calling thread, so a call
//! that has run once with these sizes allocates nothing, unless it is large enough to be handed to
//! other threads. Indices are row-major positions in a plane, from 0.
//!
//! # Errors
//!
//! Every call checks its arguments, and returns an [`Error::Op`](crate::Error::Op) that names the bad
//! one. Its outputs are then as they were. No call is recorded for `backward`, so a tracked tensor
//! is refused: `detach` it, or make the call under [`no_grad`](crate::no_grad).
#![allow(clippy::too_many_arguments, reason = "the arguments are THNN's")]

mod call;
mod convolution;
mod convolution_calls;
mod linear;
mod pooling;
mod pooling_calls;
mod sequence_pooling;
mod sizes;

pub use convolution_calls::*;
pub use linear::*;
pub use pooling_calls::*;
pub use sequence_pooling::*;
pub use sizes::{Spatial, Volumetric};
