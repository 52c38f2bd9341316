//! The losses of yes-or-no questions.

use std::ops::Neg;

use super::Losses;
use super::losses::{class_weights, elementwise, elementwise_loss};
use crate::graph::ir::Requirement;
use crate::shape::{HasAxis, SameShape, Shape};
use crate::{DynTensor, Float, Result, Tensor};

loss! {
    /// The binary cross entropy of probabilities. [`BceWithLogits`] is more accurate.
    ///
    /// As in PyTorch, a logarithm is at least -100, and a gradient at most 10¹². `of` panics if an
    /// input or a target is not from 0 to 1.
    #[doc(alias = "binary_cross_entropy")]
    Bce {}
}
elementwise_loss!(Bce "bce" |_, input, target: T| bce(&input, &target));

fn bce<E: Float>(x: &DynTensor<E>, target: &DynTensor<E>) -> Result<DynTensor<E>> {
    let (one, least) = (E::one(), E::from_f64(1e-12));
    let probabilities = |values: &DynTensor<E>, requirement| {
        let holds = (values.ge(E::zero())? & values.le(one)?)?;
        values.through::<E>(|values| values.requiring(holds.raw, requirement))
    };
    let x = &probabilities(x, Requirement::BceInput)?;
    let target = &probabilities(target, Requirement::BceTarget)?;
    let loss = |x: &DynTensor<E>| {
        let [yes, no] =
            [x.clone().ln()?, (-x)?.ln_1p()?].map(|log| log.clamp_min(E::from_f64(-100.0)));
        ((target - one)? * no?)? - (target * yes?)?
    };
    let fixed = x.detach();
    let is_saturated = (((-&fixed)? + one)? * &fixed)?.lt(least)?;
    // This adds zero, with the slope that PyTorch gives there.
    let slope = ((&fixed - target.detach())? / least)?;
    let saturated = (loss(&fixed)? + ((x - &fixed)? * slope)?)?;
    is_saturated.choose(saturated, loss(&x.masked_fill(&is_saturated, E::from_f64(0.5))?)?)
}

fn with_logits<E: Float>(
    x: DynTensor<E>,
    target: DynTensor<E>,
    positive: Option<DynTensor<E>>,
) -> Result<DynTensor<E>> {
    let no = ((&target - E::one())? * (-&x)?.log_sigmoid()?)?;
    let yes = positive
        .into_iter()
        .try_fold((target * x.log_sigmoid()?)?, |yes, weights| yes * weights)?;
    no - yes
}

loss! {
    /// [`Bce`] of the sigmoid of raw scores, exact even where that would round to 0 or 1.
    #[doc(alias = "binary_cross_entropy_with_logits")]
    BceWithLogits {}
    /// Sets what the loss of a yes is multiplied by. The weights broadcast to the input.
    #[doc(alias = "pos_weight")]
    with_positive_weights(positive_weights);
}
elementwise_loss!(BceWithLogits "bce_with_logits" |loss, input, target: T| {
    let spread = |weights: &crate::tensor::RawTensor| weights.clone().cast(E::DTYPE)?.broadcast(input.sizes());
    let weights = loss.positive_weights.as_ref().map(spread).transpose()?;
    with_logits(input, target, weights.map(DynTensor::from_raw))
});

loss! {
    /// `ln(1 + exp(-target × input))`, for targets of 1 and -1.
    SoftMargin {}
}
elementwise_loss!(SoftMargin "soft_margin" |_, input, target: T| (input * target)?.log_sigmoid()?.neg());

loss! {
    /// The mean of [`BceWithLogits`] over the classes, which are the last axis.
    MultilabelSoftMargin {}
    /// Sets a weight for each class.
    with_class_weights(class_weights);
}

impl MultilabelSoftMargin {
    /// The loss of each sample.
    #[track_caller]
    pub fn of<S, T: Shape, E: Float>(
        &self,
        scores: &Tensor<S, E>,
        target: &Tensor<T, E>,
    ) -> Losses<<S as HasAxis<-1>>::Without, E>
    where
        S: HasAxis<-1> + SameShape<T>,
    {
        Losses::of(elementwise(
            "multilabel_soft_margin",
            [scores.as_dyn(), target.as_dyn()],
            |[x, target]| {
                let weights = class_weights(self.class_weights.as_ref(), x.sizes()[x.rank() - 1])?;
                let each = with_logits(x, target, None)?;
                weights
                    .into_iter()
                    .try_fold(each, |each, weights| weights.broadcast(each.sizes())? * each)?
                    .mean_axis(-1)
            },
        ))
    }
}
