//! What fused ops and their gradients use while a training step is traced.

use crate::graph::ir::TrainingOp;
use crate::tensor::{Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, trace};
use crate::{DType, Result};

/// An op that only a plan computes. In a trace no value matters, so it gives zeros, which are dense in `order`.
#[derive(Debug)]
struct Planned {
    name: &'static str,
    op: TrainingOp,
    sizes: Axes,
    order: Axes,
}

impl Function for Planned {
    fn name(&self) -> &'static str {
        self.name
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Training(self.op.clone())
    }

    fn forward(&self, _: Call<'_>) -> Result<Array> {
        Ok(Array::unwritten(DType::F32, self.sizes, &self.order)?.zeroed())
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("it is not differentiable")
    }

    fn is_differentiable(&self) -> bool {
        false
    }
}

/// Its first input, whose gradient goes to the others by a function.
struct WithGradient<F>(F);

impl<F> std::fmt::Debug for WithGradient<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("WithGradient")
    }
}

impl<F: Fn(RawTensor, &mut Backward<'_>) -> Result<()> + Send + Sync + 'static> Function
    for WithGradient<F>
{
    fn name(&self) -> &'static str {
        "gradient"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Identity
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        Ok(call.inputs.swap_remove(0))
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, upstream: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        self.0(upstream, pass)
    }
}

impl RawTensor {
    /// Whether ops on it may be [`planned`](Self::planned).
    pub(crate) fn is_in_training_plan(&self) -> bool {
        self.dtype() == DType::F32 && self.is_traced() && trace::is_training()
    }

    /// `op` of `inputs`, of which one [is in a training plan](Self::is_in_training_plan). No gradient flows through it.
    pub(crate) fn planned(
        name: &'static str,
        op: TrainingOp,
        sizes: Axes,
        inputs: impl IntoIterator<Item = Self>,
    ) -> Result<Self> {
        let order = if let TrainingOp::Affine = op {
            Axes::channels_last(sizes.len())
        } else {
            Axes::in_order(sizes.len())
        };
        let out = Self::apply(Planned { name, op, sizes, order }, inputs)?;
        assert!(out.is_traced(), "`{name}` is planned only in a trace");
        Ok(out)
    }

    /// This tensor, which `backward` gives the gradient of. In its pass, the `inputs` are counted from 1.
    pub(crate) fn with_gradient(
        self,
        inputs: impl IntoIterator<Item = Self>,
        backward: impl Fn(Self, &mut Backward<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::apply(WithGradient(backward), [self].into_iter().chain(inputs))
    }
}
