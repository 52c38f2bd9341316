//! Making a graph, in which each constant and each expression is there once.

use std::collections::HashMap;

use super::{
    Graph, Node, Op, Origin, Port, Quantization, Source, State, TensorType, Value, ValueId, view_of,
};
use crate::Result;
use crate::runtime::QuantParams;
use crate::tensor::{Array, Axes, Few, Layout};

/// Data of up to so many bytes is told apart by its contents, and larger data by where it lies.
const SMALL: usize = 256;

#[derive(PartialEq, Eq, Hash)]
enum DataKey {
    Contents(crate::DType, Vec<u8>),
    Place(usize, Layout),
}

#[derive(Default)]
pub struct Builder {
    /// What has been built so far.
    pub graph: Graph,
    /// Whether small constants that are only equal stay apart. What is merged then does not depend on any size.
    pub keeps_equals: bool,
    /// With the array that was given, so that nothing else takes its address.
    data: HashMap<DataKey, (usize, Array)>,
    constants: HashMap<(usize, Layout, Option<String>), ValueId>,
    expressions: HashMap<(&'static str, String, Few<ValueId>, bool), Few<ValueId>>,
}

impl Builder {
    pub fn value(
        &mut self,
        ty: TensorType,
        quant: Option<Quantization>,
        source: Source,
    ) -> ValueId {
        self.graph.values.push(Value { ty, quant, source });
        self.graph.values.len() - 1
    }

    pub fn input(&mut self, name: String, ty: TensorType, quant: Option<Quantization>) -> ValueId {
        let value = self.value(ty, quant, Source::Input(self.graph.inputs.len()));
        self.graph.inputs.push(Port::new(name, value));
        value
    }

    pub fn output(&mut self, name: String, value: ValueId) {
        self.graph.outputs.push(Port::new(name, value));
    }

    /// A state that starts as the constant `initial`. It stays as it is until its `next` is set.
    pub fn state(&mut self, name: String, initial: ValueId) -> ValueId {
        let Value { ty, quant, .. } = self.graph.values[initial];
        let value = self.value(ty, quant, Source::State(self.graph.states.len()));
        self.graph.states.push(State { name, value, initial, next: value });
        value
    }

    /// The number of the data that has each distinct element of `array`, and where they are in it.
    pub fn data(&mut self, array: &Array) -> Result<(usize, Layout)> {
        let distinct = array.view(array.layout.distinct());
        let order = distinct.layout.order();
        let (len, layout) = (distinct.len(), Layout::dense(distinct.sizes(), &order)?);
        let line = |offset| Layout {
            sizes: Axes::from_iter([len]),
            strides: Axes::from_iter([1]),
            offset,
        };
        let flat = || distinct.arranged(&order).map(|dense| dense.view(line(dense.layout.offset)));
        let key = if len * array.dtype().size() <= SMALL && !self.keeps_equals {
            DataKey::Contents(array.dtype(), flat()?.bytes().to_vec())
        } else if distinct.layout.is_dense_in(&order) {
            DataKey::Place(array.address(), line(array.layout.offset))
        } else {
            DataKey::Place(array.address(), distinct.layout.permuted(&order))
        };
        let index = match self.data.get(&key) {
            Some(&(index, _)) => index,
            None => {
                self.graph.data.push(flat()?);
                self.data.insert(key, (self.graph.data.len() - 1, array.clone()));
                self.graph.data.len() - 1
            }
        };
        Ok((index, layout.broadcast(array.sizes())?))
    }

    pub fn constant(&mut self, array: &Array) -> Result<ValueId> {
        let (data, layout) = self.data(array)?;
        Ok(self.view(data, layout, None))
    }

    /// A constant that is the view `layout` of the data of this number.
    pub fn view(
        &mut self,
        data: usize,
        mut layout: Layout,
        quant: Option<Quantization>,
    ) -> ValueId {
        // Strides that no element uses would make equal views differ.
        let is_empty = layout.len() == 0;
        for (stride, &size) in layout.strides.iter_mut().zip(&*layout.sizes) {
            *stride *= usize::from(size > 1 && !is_empty);
        }
        let (ty, key) = (
            TensorType { dtype: self.graph.data[data].dtype(), sizes: layout.sizes },
            (data, layout, quant.map(|quant| format!("{quant:?}"))),
        );
        if let Some(&known) = self.constants.get(&key) {
            return known;
        }
        let value = self.value(ty, quant, Source::Constant { data, layout });
        self.constants.insert(key, value);
        value
    }

    /// Adds a node as it is, and returns its outputs.
    pub fn push(&mut self, op: Op, inputs: &[ValueId], origin: &Origin) -> Result<Few<ValueId>> {
        let (types, source) =
            (op.infer(&self.graph.types(inputs))?, Source::Node(self.graph.nodes.len()));
        let quant = op.output_quantization();
        let outputs: Few<_> = types.into_iter().map(|ty| self.value(ty, quant, source)).collect();
        let origin = origin.clone();
        self.graph.nodes.push(Node { op, inputs: inputs.into(), outputs: outputs.clone(), origin });
        Ok(outputs)
    }

    /// The outputs of `op`. A common subexpression is not added again, and a view of a constant is a constant.
    pub fn node(&mut self, op: Op, inputs: &[ValueId], origin: &Origin) -> Result<Few<ValueId>> {
        // A user's op may count its calls, say.
        if matches!(op, Op::Custom { .. }) {
            return self.push(op, inputs, origin);
        }
        if let (Some(view), &[x]) = (op.as_view(), inputs) {
            let sizes = op.infer(&[self.graph.ty(x)])?[0].sizes;
            let Value { ty, quant, source } = self.graph.values[x];
            if sizes == ty.sizes && !matches!(op, Op::Permute { .. }) {
                return Ok(Few::from_iter([x]));
            }
            if let (Source::Constant { data, layout }, None) = (source, quant)
                && let Some(layout) = view.of(&layout)?
            {
                return Ok(Few::from_iter([
                    self.constant(&view_of(&self.graph.data[data], layout))?
                ]));
            }
            // Of two reshapes in a row, only the second counts.
            if let (Op::Reshape { .. }, Some(Node { op: Op::Reshape { .. }, inputs, .. })) =
                (&op, self.graph.producer(x))
            {
                return self.node(op, &inputs.clone(), origin);
            }
        }
        let key = (op.name(), op.attributes(), Few::from(inputs), origin.is_float);
        if let Some(known) = self.expressions.get(&key) {
            return Ok(known.clone());
        }
        let outputs = self.push(op, inputs, origin)?;
        self.expressions.insert(key, outputs.clone());
        Ok(outputs)
    }

    /// [`node`](Self::node) for an op of one output that stands for none of the model's.
    pub fn apply(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        let origin = Origin::of(op.name());
        Ok(self.node(op, inputs, &origin)?[0])
    }

    /// The graph, which builds with debug assertions verify.
    pub fn finish(self) -> Graph {
        #[cfg(debug_assertions)]
        if let Err(error) = self.graph.verify() {
            panic!("a pass made a wrong graph: {error}\n{}", self.graph);
        }
        self.graph
    }
}

impl Op {
    pub(super) fn output_quantization(&self) -> Option<Quantization> {
        let &Self::Quantize { scale, zero_point, .. } = self else { return None };
        Some(Quantization::PerTensor(QuantParams { scale, zero_point }))
    }
}
