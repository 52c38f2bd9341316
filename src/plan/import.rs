//! What `shapewise-import` builds graphs with, and how it and the command treat files. Nothing here is stable.

use std::path::Path;

use super::DynPlan;
use super::program::Target;
use super::weights::Budget;
pub use crate::graph::file::attribute::Omissible;
pub use crate::graph::ir::{Op, Requirement, TfliteOp};
use crate::graph::{Builder, Origin, Quantization, TensorType, passes};
use crate::io::bytes::{Endian, read_into};
pub use crate::io::formats::failed_download;
pub use crate::kernels::tflite as kernels;
pub use crate::ops::resize::resample::Kind;
use crate::simd::Level;
pub use crate::tensor::Axes;
use crate::tensor::{Array, Layout, RawTensor, trace, without_recycling};
use crate::{DType, Element, Error, Result};

/// A value of the graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    id: usize,
    pub dtype: DType,
    pub sizes: Axes,
}

/// Has cargo watch the file at `path`, if this is a build script.
pub fn watch(path: &Path) {
    crate::io::build_inputs::note(path);
}

/// A graph that is checked as it grows. What depends only on constants is computed at once.
pub struct GraphBuilder {
    builder: Builder,
    origin: Origin,
    budget: Budget,
}

impl std::fmt::Debug for GraphBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.builder.graph)
    }
}

impl GraphBuilder {
    /// What a node costs at the least, in the graph and then as a step.
    const NODE_BYTES: usize = 2048;

    /// Its constants may take `limit` bytes, and so may its plan.
    pub fn new(limit: usize) -> Self {
        Self { builder: Builder::default(), origin: Origin::default(), budget: Budget::new(limit) }
    }

    /// Names the model's op that the next nodes stand for, and its path.
    pub fn set_origin(&mut self, op: &str, path: &str) {
        let paths = Vec::from_iter((!path.is_empty()).then(|| path.to_owned()));
        self.origin = Origin { paths, ..Origin::of(op) };
    }

    /// Gives the next nodes another name, with the same path.
    pub fn rename_origin(&mut self, op: &str) {
        self.origin = self.origin.named(op);
    }

    /// Lets the next nodes also stand for what the one that computes `value` does.
    pub fn absorb_origin(&mut self, value: Value) {
        if let Some(node) = self.builder.graph.producer(value.id) {
            self.origin = node.origin.joined(&self.origin);
        }
    }

    /// Counts memory that is about to be taken against the limit.
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.budget.spend(bytes)
    }

    fn value(&self, id: usize) -> Result<Value> {
        let ty @ TensorType { dtype, sizes } = self.builder.graph.ty(id);
        self.budget.check(ty.bytes()).map(|()| Value { id, dtype, sizes })
    }

    pub fn input(
        &mut self,
        name: String,
        dtype: DType,
        sizes: Axes,
        quantization: Option<(f32, i32)>,
    ) -> Result<Value> {
        Layout::row_major(sizes)?;
        let (index, id) = (
            self.builder.graph.inputs.len(),
            self.builder.input(name, TensorType { dtype, sizes }, None),
        );
        self.builder.graph.inputs[index].quantization = quantization;
        self.value(id)
    }

    pub fn output(&mut self, name: String, value: Value, quantization: Option<(f32, i32)>) {
        self.builder.graph.outputs.push(crate::graph::Port { name, value: value.id, quantization });
    }

    /// Adds a state that starts as the constant `initial`. It returns its number, and what a run first reads of it.
    pub fn state(&mut self, name: String, initial: Value) -> (usize, Value) {
        (
            self.builder.graph.states.len(),
            Value { id: self.builder.state(name, initial.id), ..initial },
        )
    }

    pub fn set_next(&mut self, state: usize, next: Value) {
        self.builder.graph.states[state].next = next.id;
    }

    fn add_constant(&mut self, array: &Array) -> Result<Value> {
        self.builder.constant(array).and_then(|id| self.value(id))
    }

    /// A constant of one axis.
    pub fn constant<E: Element>(&mut self, values: Vec<E>) -> Result<Value> {
        self.spend(size_of_val(&*values))?;
        self.add_constant(&Array::from_vec(values))
    }

    /// The same from little-endian bytes, which must be whole elements.
    pub fn constant_from_bytes(&mut self, dtype: DType, mut bytes: &[u8]) -> Result<Value> {
        self.spend(bytes.len())?;
        let mut array =
            without_recycling(|| Array::row_major(dtype, &[bytes.len() / dtype.size()]))?;
        read_into(&mut array, &mut bytes, Endian::Little).expect("the bytes hold the array");
        self.add_constant(&array)
    }

    /// The `f32` weight that the `i8` constant `bytes` is, times a scale for each item along `axis`. It stays in bytes.
    pub fn scaled_weight(&mut self, bytes: Value, scales: Vec<f32>, axis: usize) -> Result<Value> {
        self.spend(size_of_val(&*scales))?;
        let array = self.builder.graph.constant(bytes.id).expect("it is a constant");
        let ((data, layout), (scales, _)) =
            (self.builder.data(&array)?, self.builder.data(&Array::from_vec(scales))?);
        let stored =
            self.builder.view(data, layout, Some(Quantization::PerChannel { axis, scales }));
        self.builder.apply(Op::Dequantize {}, &[stored]).and_then(|id| self.value(id))
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.builder.graph.is_constant(value.id)
    }

    /// The elements of `value`, cast to `E`, if it is a constant.
    pub fn elements<E: Element>(&mut self, value: Value) -> Result<Option<Vec<E>>> {
        let Some(array) = self.builder.graph.constant(value.id) else { return Ok(None) };
        self.spend(array.len().saturating_mul(size_of::<E>()))?;
        trace::fold(|| RawTensor::from(array).cast(E::DTYPE)?.array.to_vec()).map(Some)
    }

    /// The op that computes `value`, with its operands.
    pub fn producer(&self, value: Value) -> Option<(&Op, Vec<Value>)> {
        let node = self.builder.graph.producer(value.id)?;
        Some((&node.op, node.inputs.iter().map(|&id| self.value(id).ok()).collect::<Option<_>>()?))
    }

    /// The first output of `op`.
    pub fn apply(&mut self, op: Op, operands: &[Value]) -> Result<Value> {
        let (graph, ids) = (&self.builder.graph, Vec::from_iter(operands.iter().map(|own| own.id)));
        let ty = op.infer(&graph.types(&ids))?[0];
        let is_cheap = !matches!(
            op,
            Op::Tflite { .. }
                | Op::Conv { .. }
                | Op::ConvTranspose { .. }
                | Op::MatMul {}
                | Op::Rnn { .. }
                | Op::MaxPool { .. }
                | Op::AvgPool { .. }
        );
        let constants: Option<Vec<_>> =
            ids.iter().map(|&id| graph.constant(id).filter(|_| is_cheap)).collect();
        let Some(constants) = constants else {
            self.spend(Self::NODE_BYTES + size_of_val(operands))?;
            return self
                .builder
                .node(op, &ids, &self.origin)
                .and_then(|outputs| self.value(outputs[0]));
        };
        let view = op.as_view().map(|view| view.of(&constants[0].layout)).transpose()?.flatten();
        let read =
            constants.iter().map(|own| TensorType::of(own).bytes()).fold(0, usize::saturating_add);
        self.spend(if view.is_some() { Self::NODE_BYTES } else { ty.bytes().max(read) })?;
        let array = without_recycling(|| trace::fold(|| op.eval(&constants)))?.remove(0);
        without_recycling(|| self.add_constant(&array))
    }

    /// Compiles the graph for this CPU.
    pub fn finish(self) -> Result<DynPlan> {
        let (Builder { graph, .. }, budget) = (self.builder, Budget::new(self.budget.limit()));
        graph.verify()?;
        let simple = without_recycling(|| passes::simplify(&passes::prune(graph)?))?;
        DynPlan::new(simple, Target::Host(Level::best()), 1, budget)
    }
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
