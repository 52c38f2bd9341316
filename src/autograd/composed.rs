//! The gradient of a fused op, by way of the ordinary ops that it stands for.

use std::collections::BTreeSet;

use super::reroute::Reroute;
use crate::Result;
use crate::tensor::{Backward, RawTensor, is_recording, with_recording};

impl Backward<'_> {
    /// Whether the gradients must be made of recorded ops: to have gradients, or to become a plan's steps.
    pub(crate) fn must_compose(&self, upstream: &RawTensor) -> bool {
        is_recording() || upstream.is_traced() || self.node.trace.is_some()
    }

    /// Whether they can be the fused steps of a training plan instead.
    pub(crate) fn can_plan(&self) -> bool {
        !is_recording() && self.input(0).is_in_training_plan()
    }

    /// Gives each input the gradient that it has in `function`, which computes what the op does.
    pub(crate) fn through(
        &mut self,
        upstream: RawTensor,
        function: &dyn Fn(&[RawTensor]) -> Result<RawTensor>,
    ) -> Result<()> {
        let (inputs, output) = with_recording(true, || -> Result<_> {
            // Each is a node of its own, even if one input is another, or was computed from it.
            let own = |index| RawTensor::apply(Reroute { factor: 1.0 }, [self.input(index)]);
            let inputs = (0..self.input_count()).map(own).collect::<Result<Vec<_>>>()?;
            function(&inputs).map(|output| (inputs, output))
        })?;
        let id = |index: usize| {
            inputs[index].node.as_ref().filter(|_| self.needs(index)).map(|node| node.id)
        };
        let ids: Vec<_> = (0..inputs.len()).map(id).collect();
        let targets: BTreeSet<_> = ids.iter().flatten().copied().collect();
        let mut found =
            output.pull_back(self.node.op.name(), upstream, Some(&targets), is_recording())?;
        for (index, id) in ids.into_iter().enumerate() {
            if let Some(gradient) = id.and_then(|id| found.remove(&id)) {
                self.give(index, |_| Ok(gradient))?;
            }
        }
        Ok(())
    }
}
