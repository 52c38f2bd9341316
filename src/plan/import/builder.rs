//! Building a graph from another format's.

use std::collections::HashMap;

use super::{Axes, Op, Step, Tensors, Value, op_error};
use crate::graph::trace::capture;
use crate::graph::{Builder, Origin, Port, Quantization, Source, TensorType, passes};
use crate::io::bytes::{Endian, read_into};
use crate::plan::DynPlan;
use crate::plan::program::Target;
use crate::plan::weights::Budget;
use crate::simd::Level;
use crate::tensor::{Array, Layout, RawTensor, Scalar, trace, without_recycling};
use crate::{DType, Element, Result};

/// A graph that is checked as it grows. What depends only on constants is computed at once.
pub struct GraphBuilder {
    pub(super) builder: Builder,
    origin: Origin,
    budget: Budget,
    /// What the model calls its weights, by the numbers of their data.
    pub(super) names: HashMap<usize, String>,
    /// What each constant that was computed came from.
    pub(super) folded: HashMap<usize, Step>,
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
        let (builder, origin, names, folded) = Default::default();
        Self { builder, origin, budget: Budget::new(limit), names, folded }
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

    pub(super) fn value(&self, id: usize) -> Result<Value> {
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
        self.builder.graph.outputs.push(Port { quantization, ..Port::new(name, value.id) });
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

    pub(super) fn add_constant(&mut self, array: &Array) -> Result<Value> {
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
                | Op::FilterBank { .. }
                | Op::Fft { .. }
                | Op::Signal { .. }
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
        let known = self.builder.graph.values.len();
        let value = without_recycling(|| self.add_constant(&array))?;
        if value.id >= known {
            self.spend(size_of::<Step>() + size_of_val(operands))?;
            self.folded
                .insert(value.id, Step::new(op, operands.to_vec(), vec![value], &self.origin));
        }
        Ok(value)
    }

    /// All outputs of an `op` that is not worth computing now.
    pub fn apply_all(&mut self, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
        self.spend(Self::NODE_BYTES + size_of_val(operands))?;
        let outputs = self.builder.node(
            op,
            &Vec::from_iter(operands.iter().map(|own| own.id)),
            &self.origin,
        )?;
        outputs.iter().map(|&id| self.value(id)).collect()
    }

    /// Adds what `function` does to `operands`. It can read those that are constants, and gets zeros for the others.
    pub fn trace(
        &mut self,
        operands: &[Value],
        function: &dyn Fn(&Tensors) -> Result<Tensors>,
    ) -> Result<Vec<Value>> {
        let known = Vec::from_iter(operands.iter().map(|own| self.builder.graph.constant(own.id)));
        let open = Vec::from_iter(operands.iter().filter(|&&own| !self.is_constant(own)));
        let zeros = open
            .iter()
            .map(|own| Array::repeat(own.dtype, Scalar::Int(0), own.sizes).map(RawTensor::from));
        let mut failure = Ok(());
        let traced = capture(zeros.collect::<Result<_>>()?, &mut |inputs| {
            let mut inputs = inputs.into_iter();
            let all = known
                .iter()
                .filter_map(|own| own.clone().map(RawTensor::from).or_else(|| inputs.next()));
            function(&Tensors(all.collect()))
                .map(|own| own.0)
                .map_err(|error| failure = Err(error))
                .unwrap_or_default()
        });
        let (graph, _) = failure.and(traced)?;
        if !graph.states.is_empty() {
            return Err(op_error(
                "it keeps a `State`; pair an input and an output instead".to_owned(),
            ));
        }
        let mut values: HashMap<_, _> =
            graph.inputs.iter().map(|port| port.value).zip(open.into_iter().copied()).collect();
        let get = |own: &mut Self, values: &HashMap<_, _>, id| {
            graph.constant(id).map_or_else(|| Ok(values[&id]), |array| own.add_constant(&array))
        };
        for node in &graph.nodes {
            let inputs: Vec<_> =
                node.inputs.iter().map(|&id| get(self, &values, id)).collect::<Result<_>>()?;
            values.extend(
                node.outputs.iter().copied().zip(self.apply_all(node.op.clone(), &inputs)?),
            );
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
