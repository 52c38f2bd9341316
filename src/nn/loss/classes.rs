//! The losses of a choice among classes.

use std::ops::Neg;

use super::Losses;
use super::losses::{Mean, class_weights, elementwise, x_ln_y};
use crate::shape::{Dim, HasAxis, Labeled, LinearInput, SameShape, Shape};
use crate::tensor::RawTensor;
use crate::{Const, DynTensor, Error, Float, Result, Tensor};

/// One label for each place in `scores` but along axis 1, or the error that says which is out of range.
pub(super) fn pick_labels<E: Float>(
    scores: &DynTensor<E>,
    labels: &DynTensor<i64>,
) -> Result<DynTensor<E>> {
    if scores.rank() < 2 || *scores.raw.sizes().without(1) != *labels.sizes() {
        return scores
            .raw
            .refuse("", "the scores must be [batch, classes, ..] and the labels [batch, ..]");
    }
    scores.pick(1, labels).map_err(|error| {
        let (classes, all) = (scores.sizes()[1], labels.to_vec());
        let Some(at) = all.iter().position(|label| !(0..classes as i64).contains(label)) else {
            return error;
        };
        let sample = at / (all.len() / labels.sizes()[0]);
        Error::op(
            "",
            &[],
            format!(
                "sample {sample} has label {}, but there are {classes} classes, counted from 0",
                all[at]
            ),
        )
    })
}

/// What [`Nll`] and [`CrossEntropy`] share.
struct Classes<'a> {
    op: &'static str,
    ignored: i64,
    smoothing: f64,
    weights: Option<&'a RawTensor>,
}

impl Classes<'_> {
    fn weighted<E: Float>(
        &self,
        logs: DynTensor<E>,
    ) -> Result<(DynTensor<E>, Option<DynTensor<E>>)> {
        let Some(weights) = class_weights(self.weights, logs.sizes()[1])? else {
            return Ok((logs, None));
        };
        Ok(((weights.broadcast_along(&[1], logs.sizes())? * logs)?, Some(weights)))
    }

    fn of_labels<E: Float>(
        &self,
        logs: DynTensor<E>,
        labels: &DynTensor<i64>,
    ) -> Result<(DynTensor<E>, Mean<E>)> {
        logs.clone().composing(self.op, &[labels.sizes()], || {
            let ((logs, weights), counts) = (self.weighted(logs)?, labels.ne(self.ignored)?);
            let labels = counts.choose(labels, 0)?;
            let mut each = pick_labels(&logs, &labels)?;
            if self.smoothing > 0.0 {
                let spread = (logs.mean_axis(1)? * E::from_f64(self.smoothing))?;
                each = ((each * E::from_f64(1.0 - self.smoothing))? + spread)?;
            }
            let shares = match weights {
                Some(weights) => counts.choose(weights.take(&labels)?, E::zero())?,
                None => counts.cast()?,
            };
            Ok((counts.choose((-each)?, E::zero())?, Mean::Over(shares)))
        })
    }

    fn of_probabilities<E: Float>(
        &self,
        logs: &DynTensor<E>,
        target: &DynTensor<E>,
    ) -> Result<DynTensor<E>> {
        elementwise(self.op, [logs, target], |[logs, target]| {
            let spread = E::from_f64(self.smoothing / logs.sizes()[1] as f64);
            let target = ((target * E::from_f64(1.0 - self.smoothing))? + spread)?;
            (self.weighted(logs)?.0 * target)?.sum_axis(1)?.neg()
        })
    }
}

loss! {
    /// Minus the logarithm of each label's probability, from such logarithms as `[batch, classes, ..]`.
    #[doc(alias = "nll_loss")]
    Nll {
        /// Sets the label of the samples that do not count.
        with_ignore_index(ignore_index: i64 = -100);
    }
    /// Sets how much a sample of each class counts, in the mean's divisor too.
    with_class_weights(class_weights);
}

impl Nll {
    /// The loss of each label, of `[batch, ..]`.
    ///
    /// # Panics
    /// If a label is out of range.
    #[track_caller]
    pub fn of<S: Labeled<L>, L: Shape, E: Float>(
        &self,
        log_probabilities: &Tensor<S, E>,
        labels: &Tensor<L, i64>,
    ) -> Losses<L, E> {
        let () = S::CHECK;
        let classes = Classes {
            op: "nll",
            ignored: self.ignore_index,
            smoothing: 0.0,
            weights: self.class_weights.as_ref(),
        };
        Losses::with_mean(classes.of_labels(log_probabilities.as_dyn().clone(), labels.as_dyn()))
    }
}

loss! {
    /// [`Nll`] of the softmax of raw scores, `[batch, classes, ..]`.
    ///
    /// [`cross_entropy`](crate::nn::cross_entropy) is short for its mean with the default settings.
    CrossEntropy {
        /// Sets the label of the samples that do not count.
        with_ignore_index(ignore_index: i64 = -100);
        /// Sets the share of each target that is spread evenly over all classes.
        with_label_smoothing(label_smoothing: f64 = 0.0): fraction;
    }
    /// Sets how much each class counts. With labels, that is in the mean's divisor too.
    with_class_weights(class_weights);
}

impl CrossEntropy {
    fn classes(&self) -> Classes<'_> {
        let weights = self.class_weights.as_ref();
        Classes {
            op: "cross_entropy",
            ignored: self.ignore_index,
            smoothing: self.label_smoothing,
            weights,
        }
    }

    fn of_scores<E: Float>(
        &self,
        scores: &DynTensor<E>,
        labels: &DynTensor<i64>,
    ) -> Result<(DynTensor<E>, Mean<E>)> {
        self.classes().of_labels(
            scores.composing("cross_entropy", &[labels.sizes()], || scores.log_softmax(1))?,
            labels,
        )
    }

    /// The loss of each label, of `[batch, ..]`.
    ///
    /// # Panics
    /// If a label is out of range.
    #[track_caller]
    pub fn of<S: Labeled<L>, L: Shape, E: Float>(
        &self,
        scores: &Tensor<S, E>,
        labels: &Tensor<L, i64>,
    ) -> Losses<L, E> {
        let () = S::CHECK;
        Losses::with_mean(self.of_scores(scores.as_dyn(), labels.as_dyn()))
    }

    /// The loss of each sample whose `target` is a probability for each class.
    #[track_caller]
    pub fn of_probabilities<S, T: Shape, E: Float>(
        &self,
        scores: &Tensor<S, E>,
        target: &Tensor<T, E>,
    ) -> Losses<<S as HasAxis<1>>::Without, E>
    where
        S: HasAxis<1> + SameShape<T>,
    {
        Losses::of(
            self.classes().of_probabilities(scores.log_softmax::<1>().as_dyn(), target.as_dyn()),
        )
    }

    /// [`of`](Self::of) the scores `features × weightᵀ`, where the weight has a row for each class.
    ///
    /// # Panics
    /// If a label is out of range.
    #[track_caller]
    #[doc(alias = "linear_cross_entropy")]
    pub fn of_linear<S, C: Dim, const I: usize, L: Shape, E: Float>(
        &self,
        features: &Tensor<S, E>,
        weight: &Tensor<(C, Const<I>), E>,
        labels: &Tensor<L, i64>,
    ) -> Losses<L, E>
    where
        S: LinearInput<I> + HasAxis<-1, Without: SameShape<L>>,
    {
        let () = S::CHECK;
        let scores =
            features.raw().clone().linear(weight.raw().clone(), None).map(DynTensor::from_raw);
        Losses::with_mean(
            scores.and_then(|scores| self.of_scores(&scores.move_axis(-1, 1)?, labels.as_dyn())),
        )
    }
}

loss! {
    /// `-Σ target × ln input` along axis 1, for an input that is probabilities already.
    #[doc(alias = "cross_entropy_with_probs")]
    ProbabilityCrossEntropy {}
}

impl ProbabilityCrossEntropy {
    /// The loss of each sample.
    #[track_caller]
    pub fn of<S, T: Shape, E: Float>(
        &self,
        input: &Tensor<S, E>,
        target: &Tensor<T, E>,
    ) -> Losses<<S as HasAxis<1>>::Without, E>
    where
        S: HasAxis<1> + SameShape<T>,
    {
        Losses::of(elementwise(
            "cross_entropy",
            [input.as_dyn(), target.as_dyn()],
            |[x, target]| x_ln_y(&target, &x)?.sum_axis(1)?.neg(),
        ))
    }
}

pub mod shortcut {
    use super::{CrossEntropy, Float, Labeled, Shape, Tensor};

    /// The mean cross entropy of raw class scores, `[batch, classes, ..]`, against class numbers.
    ///
    /// It applies the softmax itself. As in PyTorch, a sample whose label is -100 does not count.
    /// [`CrossEntropy`] has the other settings and reductions. A language model's `[batch, steps, classes]`
    /// need `.transpose::<1, 2>()` first.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let loss = cross_entropy(&Tensor::<s![2, 4]>::zeros(), &Tensor::from([3, 0]));
    /// assert!((loss.item() - 4.0_f32.ln()).abs() < 1e-6);
    /// ```
    ///
    /// # Panics
    /// If a label is out of range, or `Dyn` sizes differ.
    #[track_caller]
    pub fn cross_entropy<S: Labeled<L>, L: Shape, E: Float>(
        scores: &Tensor<S, E>,
        labels: &Tensor<L, i64>,
    ) -> Tensor<(), E> {
        // Here too, so that the error names the caller's line.
        let () = S::CHECK;
        CrossEntropy::new().of(scores, labels).mean()
    }
}

impl<E: Float> DynTensor<E> {
    /// [`cross_entropy`](crate::nn::cross_entropy), with this tensor as the scores.
    ///
    /// # Errors
    /// If the shapes are not `[batch, classes, ..]` and `[batch, ..]`, or a label is out of range.
    pub fn cross_entropy(&self, labels: &DynTensor<i64>) -> Result<Self> {
        CrossEntropy::new().of_scores(self, labels).and_then(|(each, mean)| mean.of(&each))
    }
}
