//! What an op is.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Array, Axes, DType, Node, NodeId, RawTensor};
use crate::Result;

/// A function from tensors to a tensor, with its derivative. The struct holds its other arguments.
pub trait Function: Debug + Send + Sync + 'static {
    /// Its name in errors.
    fn name(&self) -> &'static str;

    /// What it is in a plan's graph, when its first input has these sizes.
    fn traced(&self, input: Axes) -> Traced;

    /// Computes the output from `call.inputs`, whose shapes the op's method has checked.
    fn forward(&self, call: Call<'_>) -> Result<Array>;

    /// The values that `backward` reads. Others are freed, or overwritten, as early as possible.
    fn keeps(&self) -> Keeps {
        Keeps::Nothing
    }

    /// Gives each input its gradient, computed with ops so that it has a gradient in turn.
    fn backward(&self, upstream: RawTensor, pass: &mut Backward<'_>) -> Result<()>;

    /// False if no gradient flows through it. None does through integers or truth values.
    fn is_differentiable(&self) -> bool {
        true
    }

    /// Whether the backward pass keeps its gradient for the user.
    fn is_leaf(&self) -> bool {
        false
    }
}

/// What an eager op becomes when it is traced.
#[derive(Debug)]
pub enum Traced {
    /// The last output of this op.
    Op(crate::graph::Op),
    /// Its first input. The others only take gradients.
    Identity,
    Source(super::trace::Source),
    /// The values of the pool whose indices are its second input.
    Maxima,
    /// This op in `f32`, and else as the last.
    Training(crate::graph::ir::TrainingOp),
    /// The nodes of this graph, which has one output and no state.
    Graph(Arc<crate::graph::Graph>),
    /// Itself, as a step that allocates, and that can be neither emitted nor saved.
    Eager,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeps {
    Nothing,
    /// Only the input of this number.
    Input(usize),
    Inputs,
    Output,
    Both,
}

/// A list that is off the heap for as many inputs as most ops have.
pub type Few<T> = SmallVec<[T; 3]>;

/// The arguments of [`Function::forward`].
#[derive(Debug)]
pub struct Call<'a> {
    /// The op owns them, so it may overwrite one whose storage is unshared.
    pub inputs: Few<Array>,
    /// A place for a by-product that `backward` needs, if there may be a backward pass.
    pub extra: Option<&'a mut Option<Array>>,
}

/// One op's turn in the backward pass: what it kept, and where its gradients go.
pub struct Backward<'a> {
    pub node: &'a Arc<Node>,
    /// The only nodes that need a gradient, if not all tracked ones do.
    pub wanted: Option<&'a BTreeSet<NodeId>>,
    pub deliver: &'a mut Deliver<'a>,
}

type Deliver<'a> = dyn FnMut(&Arc<Node>, Option<Place>, RawTensor) -> Result<()> + 'a;

/// Where a gradient lies in a tensor of `sizes`, if it is for a part: from `start` on along `axis`.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub sizes: Axes,
    pub axis: usize,
    pub start: usize,
}

impl<'a> Backward<'a> {
    /// An input that the op keeps.
    #[inline(never)]
    pub fn input(&self, index: usize) -> RawTensor {
        let edge = &self.node.inputs[index];
        RawTensor {
            array: edge.value.clone().expect("the op keeps its inputs"),
            node: edge.node.clone(),
        }
    }

    /// The output, if the op keeps it.
    #[inline(never)]
    pub fn output(&self) -> RawTensor {
        let array = self.node.output.clone().expect("the op keeps its output");
        RawTensor { array, node: Some(Arc::clone(self.node)) }
    }

    /// The by-product that `forward` left.
    pub fn extra(&self) -> RawTensor {
        if let Some(trace) = &self.node.trace {
            trace.poison(self.node.op.name(), "has a gradient that a plan cannot compute");
        }
        self.node.extra.clone().expect("the op left a by-product").into()
    }

    pub fn input_count(&self) -> usize {
        self.node.inputs.len()
    }

    pub fn sizes(&self, index: usize) -> Axes {
        self.node.inputs[index].sizes
    }

    pub fn dtype(&self, index: usize) -> DType {
        self.node.inputs[index].dtype
    }

    /// Gives input `index` its gradient, which is computed only if that input exists and needs one.
    pub fn give(
        &mut self,
        index: usize,
        gradient: impl FnOnce(&Self) -> Result<RawTensor>,
    ) -> Result<()> {
        let Some(source) = self.source(index) else { return Ok(()) };
        let gradient = gradient(self)?;
        debug_assert_eq!(
            gradient.sizes(),
            self.sizes(index),
            "gradient of {}",
            self.node.op.name()
        );
        (self.deliver)(source, None, gradient)
    }

    /// [`give`](Self::give) for the first input's items from `start` on along `axis`.
    pub fn give_part(&mut self, axis: usize, start: usize, gradient: RawTensor) -> Result<()> {
        let place = Place { sizes: self.sizes(0), axis, start };
        self.source(0).map_or(Ok(()), |source| (self.deliver)(source, Some(place), gradient))
    }

    /// Whether input `index` exists and needs a gradient.
    pub fn needs(&self, index: usize) -> bool {
        self.source(index).is_some()
    }

    fn source(&self, index: usize) -> Option<&'a Arc<Node>> {
        let source = self.node.inputs.get(index)?.node.as_ref()?;
        (source.tracked && self.wanted.is_none_or(|wanted| wanted.contains(&source.id)))
            .then_some(source)
    }
}
