//! The record of ops, which differentiation and plans share.
//!
//! A tensor points at the node of the op that made it, and that node at the nodes of its inputs.
//! There is no tape: a graph lives as long as some tensor leads to it. A node carries two marks,
//! and an op on tensors with neither leaves no record.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Array, Axes, Backward, Call, DType, Keeps, Op, RawTensor, is_recording};
use crate::Result;

/// Unique, and larger than that of each node that this one was computed from.
pub type NodeId = u64;

pub struct Node {
    pub id: NodeId,
    pub op: Box<dyn Op>,
    pub inputs: Vec<Edge>,
    pub output: Option<Array>,
    pub extra: Option<Array>,
    /// A gradient flows back through it.
    pub tracked: bool,
    /// It depends on a plan's input. Unlike `tracked`, nothing ever clears this.
    pub traced: bool,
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
struct Watch;

impl Op for Watch {
    fn name(&self) -> &'static str {
        "tracked"
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        Ok(call.inputs.swap_remove(0))
    }

    fn backward(&self, upstream: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| Ok(upstream))
    }
}

impl Node {
    pub fn op_as<T: Op>(&self) -> Option<&T> {
        (&*self.op as &dyn std::any::Any).downcast_ref()
    }

    pub fn is_watched(&self) -> bool {
        self.op_as::<Watch>().is_some()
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
    pub(crate) fn apply(op: impl Op, inputs: impl Into<Vec<Self>>) -> Result<Self> {
        let inputs = inputs.into();
        let tracked =
            op.is_differentiable() && inputs.iter().any(Self::is_tracked) && is_recording();
        if tracked || inputs.iter().any(Self::is_traced) {
            return Self::record(Box::new(op), inputs, tracked);
        }
        op.forward(Call { inputs: Self::arrays(inputs), extra: None }).map(Self::from)
    }

    /// The same tensor, marked so that a backward pass keeps its gradient.
    pub(crate) fn watched(self) -> Self {
        if self.watch_id().is_some() {
            return self;
        }
        Self::record(Box::new(Watch), vec![self], true).expect("the identity cannot fail")
    }

    /// The key of this tensor's gradient, if it is watched.
    pub(crate) fn watch_id(&self) -> Option<NodeId> {
        self.node.as_ref().filter(|node| node.is_watched()).map(|node| node.id)
    }

    fn arrays(tensors: Vec<Self>) -> Vec<Array> {
        tensors.into_iter().map(|tensor| tensor.array).collect()
    }

    fn record(op: Box<dyn Op>, inputs: Vec<Self>, tracked: bool) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let traced = inputs.iter().any(Self::is_traced);
        let keeps = if tracked { op.keeps() } else { Keeps::Nothing };
        let edge = |input: &Self| {
            let kept =
                matches!(keeps, Keeps::Inputs | Keeps::Both) || (traced && !input.is_traced());
            let value = kept.then(|| input.array.clone());
            Edge { node: input.node.clone(), value, sizes: input.sizes(), dtype: input.dtype() }
        };
        let (edges, mut extra) = (inputs.iter().map(edge).collect(), None);
        let array = op
            .forward(Call { inputs: Self::arrays(inputs), extra: tracked.then_some(&mut extra) })?;

        let tracked = tracked && array.dtype().is_float();
        let node = (tracked || traced).then(|| {
            let output = matches!(keeps, Keeps::Output | Keeps::Both).then(|| array.clone());
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            Arc::new(Node { id, op, inputs: edges, output, extra, tracked, traced })
        });
        Ok(Self { array, node })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DynTensor, Result, no_grad};

    #[test]
    fn the_trace_mark_outlives_all_that_stops_gradients() -> Result<()> {
        let input = DynTensor::<f32>::from_raw(DynTensor::<f32>::ones(&[3])?.raw.traced());
        let weight = DynTensor::from_vec(&[3], vec![1.0_f32, 2.0, 3.0])?.tracked();
        let position =
            no_grad(|| (input.detach() * 2.0)?.gt(1.0)?.cast::<i64>()?.argmax_axis_keep(0))?;
        let constant = weight.square()?;
        assert!(!constant.raw.is_traced());

        let output = constant.index_select(0, &position)?.raw;
        let node = output.node.unwrap();
        assert!(node.traced && node.tracked);
        assert_eq!(node.inputs[0].value.as_ref().unwrap().dense::<f32>(), [1.0, 4.0, 9.0]);
        Ok(())
    }

    impl RawTensor {
        fn traced(self) -> Self {
            let op = Box::new(Watch);
            let node = Node {
                id: 0,
                op,
                inputs: Vec::new(),
                output: None,
                extra: None,
                tracked: false,
                traced: true,
            };
            Self { node: Some(Arc::new(node)), ..self }
        }
    }
}
