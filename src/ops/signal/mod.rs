//! Fourier transforms, frames and filter banks.

pub(crate) mod fft;
pub(crate) mod filter_bank;
pub(crate) mod frames;
pub(crate) mod micro;
pub(crate) mod stft;

use crate::Result;
use crate::graph::TensorType;
use crate::tensor::{Array, Axes, Function, Traced};

/// What `function` gives for these `inputs`. Its op in the graph has the checks.
pub(crate) fn output_type(function: &dyn Function, inputs: &[Array]) -> Result<TensorType> {
    let Traced::Op(op) = function.traced(Axes::default()) else {
        unreachable!("it is an op of the graph")
    };
    let types = op.infer(&Vec::from_iter(inputs.iter().map(TensorType::of)));
    types.map(|types| types[0]).map_err(|error| error.of_op(function.name(), &[&inputs[0].sizes()]))
}
