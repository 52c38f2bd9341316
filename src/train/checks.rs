//! What would make a step silently wrong.

use crate::nn::module::mode;
use crate::nn::visit;
use crate::nn::{Entry, Module};
use crate::tensor::{Axes, RawTensor};
use crate::{Error, Gradients, Result};

fn refuse(reason: String) -> Result<()> {
    Err(Error::op("step", &[], reason))
}

pub fn mode_is_chosen(model: &dyn Module) -> Result<()> {
    mode::missed_choice(model).map_or(Ok(()), |key| {
        refuse(format!(
            "the model was loaded, so {key:?} is set to predict; call `train()` on the model before training, or `eval()` if that is meant"
        ))
    })
}

pub fn no_gradient_went_to_a_clone(model: &dyn Module, gradients: &Gradients) -> Result<()> {
    let mut outcome = Ok(());
    visit(model, |key, entry| match entry {
        Entry::Param(param, provenance)
            if param.is_tracked() && gradients.contains(provenance.dropped_clone()) =>
        {
            outcome = refuse(format!(
                "the loss used a clone of {key:?}, which took its gradient; borrow it instead, as in `if let Some(bias) = &self.bias`, or run the clone under `no_grad`"
            ));
        }
        _ => {}
    });
    outcome
}

pub fn gradients_are_finite(model: &dyn Module, gradients: &Gradients) -> Result<()> {
    let is_finite = |gradient: &RawTensor| {
        // A sum is quicker than a look at each element, but may overflow.
        let sum =
            RawTensor::from(gradient.array.clone()).sum_keep(Axes::in_order(gradient.rank()))?;
        Ok(sum.array.is_finite()? || gradient.array.is_finite()?)
    };
    let mut outcome = Ok(());
    visit(model, |key, entry| match entry {
        Entry::Param(param, _) if param.is_tracked() && outcome.is_ok() => {
            outcome = gradients.of(param).map_or(Ok(true), is_finite).and_then(|is_finite| match is_finite {
                true => Ok(()),
                false => refuse(format!(
                    "the gradient of {key:?} has a NaN or an infinity, which would ruin the weights; a `Trainer` skips such a step"
                )),
            });
        }
        _ => {}
    });
    outcome
}
