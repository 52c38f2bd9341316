//! The record of ops, which differentiation and plans share.
//!
//! A tensor points at the node of the op that made it, and that node at the nodes of its inputs.
//! There is no tape: a graph lives as long as some tensor leads to it. A node carries two marks,
//! and an op on tensors with neither leaves no record.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::trace::{self, Trace};
use super::{
    Array, Axes, Backward, Call, DType, Few, Function, Keeps, RawTensor, Scalar, Traced,
    is_recording,
};
use crate::Result;

/// Unique, and larger than that of each node that this one was computed from.
pub type NodeId = u64;

pub(super) fn next_id() -> NodeId {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct Node {
    pub id: NodeId,
    pub op: Arc<dyn Function>,
    pub inputs: Vec<Edge>,
    pub output: Option<Array>,
    pub extra: Option<Array>,
    /// A gradient flows back through it.
    pub tracked: bool,
    /// The plan whose input it depends on. Unlike `tracked`, nothing ever clears this.
    pub trace: Option<Arc<Trace>>,
}

/// One input of a recorded op.
pub struct Edge {
    pub node: Option<Arc<Node>>,
    /// Kept if the derivative reads it, or if it is one of a plan's constants.
    pub value: Option<Array>,
    pub sizes: Axes,
    pub dtype: DType,
}

/// The identity, whose gradient the backward pass keeps for the user.
#[derive(Debug)]
struct Leaf;

impl Function for Leaf {
    fn name(&self) -> &'static str {
        "tracked"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Identity
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        Ok(call.inputs.swap_remove(0))
    }

    fn backward(&self, upstream: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| Ok(upstream))
    }

    fn is_leaf(&self) -> bool {
        true
    }
}

/// Stands for a history that was let go. Its inputs are the leaves that the history led to.
#[derive(Debug)]
struct Forgotten(&'static str);

impl Function for Forgotten {
    fn name(&self) -> &'static str {
        "backward"
    }

    fn traced(&self, _: Axes) -> Traced {
        unreachable!("what is traced keeps its history")
    }

    fn forward(&self, _: Call<'_>) -> Result<Array> {
        unreachable!("its output was computed by other ops")
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        Err(crate::Error::op(self.name(), &[], self.0))
    }
}

/// What a node keeps of `array`. In the trace of a training step, the gradients' values do not matter, and zeros take no memory.
fn kept_form(array: &Array, is_training: bool) -> Array {
    let zeros = || Array::repeat(array.dtype(), Scalar::Int(0), array.sizes()).ok();
    is_training.then(zeros).flatten().unwrap_or_else(|| array.clone())
}

impl Node {
    pub fn is_leaf(&self) -> bool {
        self.op.is_leaf()
    }
}

impl Drop for Node {
    /// Unlinks the graph in a loop: the default drop would recurse once per op of a long chain.
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(edge) = orphans.pop() {
            if let Some(mut node) = edge.node.and_then(Arc::into_inner) {
                orphans.append(&mut node.inputs);
            }
        }
    }
}

impl RawTensor {
    /// Runs `op`, and records it if an input carries a mark.
    pub(crate) fn apply(op: impl Function, inputs: impl IntoIterator<Item = Self>) -> Result<Self> {
        let inputs = inputs.into_iter().collect();
        match Self::marks(&op, &inputs) {
            Some(tracked) => Self::record(Arc::new(op), inputs, tracked),
            None => Self::run(&op, inputs),
        }
    }

    /// The same for an op that others hold too.
    pub(crate) fn apply_shared(op: &Arc<dyn Function>, inputs: Few<Self>) -> Result<Self> {
        match Self::marks(&**op, &inputs) {
            Some(tracked) => Self::record(Arc::clone(op), inputs, tracked),
            None => Self::run(&**op, inputs),
        }
    }

    /// Whether `op` is tracked, if it is recorded at all.
    #[inline(never)]
    fn marks(op: &dyn Function, inputs: &Few<Self>) -> Option<bool> {
        let tracked =
            op.is_differentiable() && inputs.iter().any(Self::is_tracked) && is_recording();
        (tracked || inputs.iter().any(Self::is_traced)).then_some(tracked)
    }

    #[inline(never)]
    fn run(op: &dyn Function, inputs: Few<Self>) -> Result<Self> {
        op.forward(Call { inputs: Self::arrays(inputs), extra: None }).map(Self::from)
    }

    /// The same tensor, marked so that a backward pass keeps its gradient.
    pub(crate) fn into_leaf(self) -> Self {
        if self.leaf_id().is_some() && self.is_tracked() {
            return self;
        }
        Self::record(Arc::new(Leaf), Few::from_iter([self]), true)
            .expect("the identity cannot fail")
    }

    /// Stops or restarts the gradient of a a leaf tensor that has no history. Its key stays.
    pub(crate) fn set_tracked(&mut self, tracked: bool) {
        let id = self.leaf_id().expect("a parameter is watched");
        let (op, inputs) = (Arc::new(Leaf), Vec::new());
        self.node = Some(Arc::new(Node {
            id,
            op,
            inputs,
            output: None,
            extra: None,
            tracked,
            trace: None,
        }));
    }

    /// The same values, without the memory of their history. A gradient that needs that is refused for this `reason`.
    pub(crate) fn without_history(self, reason: &'static str) -> Self {
        let (mut seen, mut inputs) = (std::collections::HashSet::new(), Vec::new());
        let mut waiting: Vec<_> = self.node.iter().collect();
        while let Some(node) = waiting.pop() {
            match node.tracked && seen.insert(node.id) {
                true if node.is_leaf() => inputs.push(Edge {
                    node: Some(Arc::clone(node)),
                    value: None,
                    sizes: Axes::default(),
                    dtype: self.dtype(),
                }),
                true => waiting.extend(node.inputs.iter().filter_map(|edge| edge.node.as_ref())),
                false => {}
            }
        }
        let op = Arc::new(Forgotten(reason));
        let node = Node {
            id: next_id(),
            op,
            inputs,
            output: None,
            extra: None,
            tracked: true,
            trace: None,
        };
        Self { node: (!node.inputs.is_empty()).then(|| Arc::new(node)), array: self.array }
    }

    /// The key of this tensor's gradient, if it is a leaf.
    pub(crate) fn leaf_id(&self) -> Option<NodeId> {
        self.node.as_ref().filter(|node| node.is_leaf()).map(|node| node.id)
    }

    /// `array` as the result of `op`, which has no inputs, marked with `trace`.
    pub(super) fn source(op: impl Function, array: Array, trace: &Arc<Trace>) -> Self {
        let (op, trace) = (Arc::new(op), Some(Arc::clone(trace)));
        let node = Node {
            id: next_id(),
            op,
            inputs: Vec::new(),
            output: None,
            extra: None,
            tracked: false,
            trace,
        };
        Self { array, node: Some(Arc::new(node)) }
    }

    fn arrays(tensors: Few<Self>) -> Few<Array> {
        tensors.into_iter().map(|tensor| tensor.array).collect()
    }

    fn record(op: Arc<dyn Function>, inputs: Few<Self>, tracked: bool) -> Result<Self> {
        let trace = inputs.iter().find_map(Self::trace).cloned();
        let traced = trace.is_some();
        if inputs
            .iter()
            .filter_map(Self::trace)
            .any(|other| trace.as_ref().is_some_and(|first| !Arc::ptr_eq(first, other)))
        {
            inputs
                .iter()
                .filter_map(Self::trace)
                .for_each(|trace| trace.poison(op.name(), trace::MIXES_TRACES));
        }
        let keeps = if tracked { op.keeps() } else { Keeps::Nothing };
        let edge = |(index, input): (usize, &Self)| {
            let kept = matches!(keeps, Keeps::Inputs | Keeps::Both)
                || keeps == Keeps::Input(index)
                || (traced && !input.is_traced());
            let value = kept.then(|| {
                kept_form(&input.array, input.trace().is_some_and(|own| own.is_training()))
            });
            Edge { node: input.node.clone(), value, sizes: input.sizes(), dtype: input.dtype() }
        };
        let (edges, mut extra) = (inputs.iter().enumerate().map(edge).collect(), None);
        let call = Call { inputs: Self::arrays(inputs), extra: tracked.then_some(&mut extra) };
        // A traced result is never a constant, so it need not be computed the slow, portable way.
        let array =
            if traced { trace::within(None, || op.forward(call)) } else { op.forward(call) }?;

        let tracked = tracked && array.dtype().part().is_float();
        let node = (tracked || traced).then(|| {
            let stands_in = trace.as_deref().is_some_and(Trace::is_training);
            let output =
                matches!(keeps, Keeps::Output | Keeps::Both).then(|| kept_form(&array, stands_in));
            Arc::new(Node { id: next_id(), op, inputs: edges, output, extra, tracked, trace })
        });
        Ok(Self { array, node })
    }
}
