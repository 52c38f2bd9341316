//! What `shapewise-import` builds and reads graphs with, and how it and the command treat files. Nothing here is stable.

mod builder;
mod reading;

use std::path::Path;

pub use self::builder::GraphBuilder;
pub use self::reading::{Scales, Step};
use super::{DynPlan, EmitOptions};
pub use crate::graph::file::attribute::Omissible;
pub use crate::graph::ir::{Op, Requirement, TfliteOp};
pub use crate::graph::trace::numbered;
pub use crate::io::formats::failed_download;
pub use crate::kernels::tflite as kernels;
pub use crate::ops::resize::resample::Kind;
pub use crate::tensor::Axes;
use crate::tensor::RawTensor;
use crate::{Bundle, DType, DynTensor, Element, Error, Result};

/// A value of the graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    /// It is above those of the values that it is computed from.
    pub id: usize,
    pub dtype: DType,
    pub sizes: Axes,
}

/// Tensors of any types.
#[derive(Clone)]
pub struct Tensors(Vec<RawTensor>);

impl Tensors {
    pub fn of(bundle: impl Bundle) -> Self {
        Self(bundle.leaves())
    }

    pub fn get<E: Element>(&self, index: usize) -> Result<DynTensor<E>> {
        match self.0[index].dtype() {
            own if own == E::DTYPE => Ok(DynTensor::from_raw(self.0[index].clone())),
            own => Err(op_error(format!("an input holds {own}, and not {}", E::DTYPE))),
        }
    }
}

impl std::fmt::Debug for Tensors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(RawTensor::sizes)).finish()
    }
}

/// [`EmitOptions::with_self_test`] for inputs whose types are only known at run time.
pub fn with_self_test(mut options: EmitOptions, inputs: Vec<Tensors>) -> EmitOptions {
    options.self_test = Some(inputs.into_iter().flat_map(|own| own.0).collect());
    options
}

/// The [`arena_bytes`](super::Emitted::arena_bytes) of a [portable](DynPlan::portable) plan, were it emitted.
pub fn emitted_arena_bytes(plan: &DynPlan) -> usize {
    super::emit::arena_bytes(&plan.executor.program)
}

/// Has cargo watch the file at `path`, if this is a build script.
pub fn watch(path: &Path) {
    crate::io::build_inputs::note(path);
}

/// The error for an op that a user supplies.
pub fn op_error(reason: String) -> Error {
    Error::op("with_op", &[], reason)
}

/// The error for a file that does not hold what it should.
pub fn format_error(path: &Path, reason: impl Into<String>) -> Error {
    Error::format(path, reason)
}

/// The error for a file that could not be read.
pub fn io_error(path: &Path, source: std::io::Error) -> Error {
    Error::io(path)(source)
}

/// Replaces a file all at once, or not at all.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<()> {
    crate::io::atomic::replace(path, |file| std::io::Write::write_all(file, contents))
        .map_err(Error::io(path))
}
