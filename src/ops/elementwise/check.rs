//! Checks of values, which a plan makes on every run.

use crate::graph::Op;
use crate::graph::ir::Requirement;
use crate::tensor::{Array, Axes, Backward, Call, Function, RawTensor, Traced};
use crate::{Error, Result};

/// Passes on truth values that must all be true. Only a plan's step tests them: the values of the example
/// that a plan is compiled with do not matter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Require(Requirement);

impl Function for Require {
    fn name(&self) -> &'static str {
        "check"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Check { requirement: self.0 })
    }

    fn forward(&self, mut call: Call<'_>) -> Result<Array> {
        Ok(call.inputs.swap_remove(0))
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("truth values have no gradient")
    }
}

impl RawTensor {
    /// This tensor if `holds`, of the same shape, is true everywhere, and otherwise the error of `requirement`.
    pub(crate) fn requiring(self, holds: Self, requirement: Requirement) -> Result<Self> {
        let (op, reason) = requirement.message();
        if holds.is_traced() {
            // A plan keeps only what an output depends on.
            return self.fill_where(Self::apply(Require(requirement), [holds])?.not()?, f64::NAN);
        }
        match holds.array.lies_within(1.0..=1.0)? {
            true => Ok(self),
            false => Err(Error::op(op, &[&self.sizes()], reason)),
        }
    }
}
