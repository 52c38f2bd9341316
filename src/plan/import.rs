//! What `shapewise-import` builds graphs with, and how it and the command treat files. Nothing here is stable.

use std::collections::HashMap;
use std::path::Path;

use super::DynPlan;
use super::program::Target;
use super::weights::Budget;
pub use crate::graph::file::attribute::Omissible;
pub use crate::graph::ir::{Op, Requirement, TfliteOp};
use crate::graph::trace::capture;
use crate::graph::{Builder, Origin, Quantization, Source, TensorType, passes};
use crate::io::bytes::{Endian, read_into};
pub use crate::io::formats::failed_download;
pub use crate::kernels::tflite as kernels;
pub use crate::ops::resize::resample::Kind;
use crate::simd::Level;
pub use crate::tensor::Axes;
use crate::tensor::{Array, Layout, RawTensor, Scalar, trace, without_recycling};
use crate::{Bundle, DType, DynTensor, Element, Error, Result};

/// A value of the graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    id: usize,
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

/// Has cargo watch the file at `path`, if this is a build script.
pub fn watch(path: &Path) {
    crate::io::build_inputs::note(path);
}

/// A graph that is checked as it grows. What depends only on constants is computed at once.
pub struct GraphBuilder {
    builder: Builder,
    origin: Origin,
    budget: Budget,
    /// What the model calls its weights, by the numbers of their data.
    names: HashMap<usize, String>,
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
        let (builder, origin, names) = Default::default();
Self { builder, origin, budget: Budget::new(limit), names }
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

    /// Fails unless so many more `bytes` are within the limit.
    pub fn check(&self, bytes: usize) -> Result<()> {
        self.budget.check(bytes)
    }

    pub fn raise_limit(&mut self, bytes: usize) {
        self.budget.raise(bytes);
    }

    /// Says what the model calls a constant, and so every view of it.
    pub fn name(&mut self, constant: Value, name: &str) {
        if let Source::Constant { data, .. } = self.builder.graph.values[constant.id].source {
            self.names.entry(data).or_insert_with(|| name.to_owned());
        }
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

    pub fn constants(&mut self, tensors: &Tensors) -> Result<Vec<Value>> {
        tensors.0.iter().map(|own| self.add_constant(&own.array)).collect()
    }

    /// A constant of one axis from little-endian bytes, which must be whole elements.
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

    /// The one number of which the constant `value` is made, if an `f64` holds it.
    pub fn number(&self, value: Value) -> Option<f64> {
        let array = self.builder.graph.constant(value.id).filter(|own| own.len() > 0 && own.layout.is_repeated())?;
        let one = RawTensor::from(array.view(array.layout.distinct()));
        let number: f64 = *trace::fold(|| one.cast(DType::F64)?.array.to_vec()).ok()?.first()?;
        (value.dtype.is_float() || number.abs() < 2_f64.powi(53)).then_some(number)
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
                | Op::Attention { .. }
                | Op::Fold { .. }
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
            return self.apply_all(op, operands).map(|outputs| outputs[0]);
        };
        let view = op.as_view().map(|view| view.of(&constants[0].layout)).transpose()?.flatten();
        let read =
            constants.iter().map(|own| TensorType::of(own).bytes()).fold(0, usize::saturating_add);
        self.spend(if view.is_some() { Self::NODE_BYTES } else { ty.bytes().max(read) })?;
        let array = without_recycling(|| trace::fold(|| op.eval(&constants)))?.remove(0);
        without_recycling(|| self.add_constant(&array))
    }

    /// All outputs of an `op` that is not worth computing now.
    pub fn apply_all(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        self.spend(Self::NODE_BYTES + size_of_val(operands))?;
        let outputs = self.builder.node(op, &Vec::from_iter(operands.iter().map(|own| own.id)), &self.origin)?;
        outputs.iter().map(|&id| self.value(id)).collect()
    }

    /// Adds what `function` does to `operands`. It can read those that are constants, and gets zeros for the others.
    pub fn trace(&mut self, operands: &[Value], function: &dyn Fn(&Tensors) -> Result<Tensors>) -> Result<Vec<Value>> {
        let known = Vec::from_iter(operands.iter().map(|own| self.builder.graph.constant(own.id)));
        let open = Vec::from_iter(operands.iter().filter(|&&own| !self.is_constant(own)));
        let zeros = open.iter().map(|own| Array::repeat(own.dtype, Scalar::Int(0), own.sizes).map(RawTensor::from));
        let mut failure = Ok(());
        let traced = capture(zeros.collect::<Result<_>>()?, &mut |inputs| {
            let mut inputs = inputs.into_iter();
            let all = known.iter().filter_map(|own| own.clone().map(RawTensor::from).or_else(|| inputs.next()));
            function(&Tensors(all.collect())).map(|own| own.0).map_err(|error| failure = Err(error)).unwrap_or_default()
        });
        let (graph, _) = failure.and(traced)?;
        if !graph.states.is_empty() {
            return Err(op_error("it keeps a `State`; pair an input and an output instead".to_owned()));
        }
        let mut values: HashMap<_, _> = graph.inputs.iter().map(|port| port.value).zip(open.into_iter().copied()).collect();
        let get = |own: &mut Self, values: &HashMap<_, _>, id| graph.constant(id).map_or_else(|| Ok(values[&id]), |array| own.add_constant(&array));
        for node in &graph.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|&id| get(self, &values, id)).collect::<Result<_>>()?;
            values.extend(node.outputs.iter().copied().zip(self.apply_all(node.op.clone(), &inputs)?));
        }
        graph.outputs.iter().map(|port| get(self, &values, port.value)).collect()
    }

    /// Compiles the graph for this CPU.
    pub fn finish(self) -> Result<DynPlan> {
        let (Builder { graph, .. }, budget) = (self.builder, Budget::new(self.budget.limit()));
        graph.verify()?;
        let simple = without_recycling(|| passes::simplify(&passes::prune(graph)?))?;
        DynPlan::new(simple, Target::Host(Level::best()), 1, budget)
    }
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
