//! A plan as a frozen layer of a model.

use std::sync::{Arc, Mutex, PoisonError};

use super::interface::sealed::Leaf;
use super::weights::load;
use super::{DynPlan, Plan, Tensors};
use crate::graph::Graph;
use crate::nn::Forward;
use crate::tensor::{Array, Axes, Backward, Call, Function, RawTensor, Traced};
use crate::{Element, Error, Result, Shape, Tensor};

#[derive(Debug)]
struct Inlined {
    plan: Mutex<DynPlan>,
    /// If an input is traced.
    graph: Option<Arc<Graph>>,
}

impl Function for Inlined {
    fn name(&self) -> &'static str {
        "plan"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Graph(Arc::clone(self.graph.as_ref().expect("an input is traced")))
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let inputs = Vec::from_iter(inputs.into_iter().map(RawTensor::from));
        let executor = &mut self.plan.lock().unwrap_or_else(PoisonError::into_inner).executor;
        executor.run(&|index| Leaf::Tensor(&inputs[index]), None)?;
        let (sizes, bytes) = executor.output(0);
        load(executor.program.outputs[0].ty.with_sizes(sizes.iter().copied().collect()), bytes)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        Err(Error::op(
            "plan",
            &[],
            "no gradient flows through a plan; freeze the layers before it, or `detach` its input",
        ))
    }
}

impl DynPlan {
    fn as_layer(&self, inputs: Vec<RawTensor>) -> Result<RawTensor> {
        let (program, is_traced) =
            (&self.executor.program, inputs.iter().any(RawTensor::is_traced));
        if !program.states.is_empty() || is_traced && program.lengths.is_some() {
            return Err(Error::op(
                "plan",
                &[],
                "one with a state cannot be a layer, nor one with run-time lengths a layer of another plan",
            ));
        }
        let graph = is_traced.then(|| self.graph.unpack().map(Arc::new)).transpose()?;
        RawTensor::apply(Inlined { plan: Mutex::new(self.clone()), graph }, inputs)
    }
}

/// A plan with one output is a frozen layer, such as a quantized or imported backbone. In another plan, its steps become
/// that one's, and give the same results.
///
/// `forward` panics if the plan has a state, or where [`run`](Plan::run) would fail. A gradient for its input is refused.
impl<X: Tensors, S: Shape, E: Element> Forward<X> for Plan<X, Tensor<S, E>> {
    type Output = Tensor<S, E>;

    #[track_caller]
    fn forward(&self, x: X) -> Tensor<S, E> {
        Tensor::from_op(self.plan.as_layer(x.leaves()))
    }
}
