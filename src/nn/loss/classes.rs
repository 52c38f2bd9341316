//! The losses of a choice among classes.

use std::ops::Neg;

use super::class_axis::{check_sizes, check_sums};
use super::losses::{Mean, class_weights, elementwise, x_ln_y};
use super::{ClassAxis, Losses};
use crate::shape::{Dim, HasAxis, Labeled, LabeledAlong, LinearInput, SameShape, Shape};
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
    fn along<E: Float>(
        &self,
        axis: isize,
        logs: &DynTensor<E>,
        labels: &DynTensor<i64>,
    ) -> Result<(DynTensor<E>, Mean<E>)> {
        check_sums("nll", &logs.raw, true, logs.raw.axis("nll", axis)?)?;
        let classes = Classes {
            op: "nll",
            ignored: self.ignore_index,
            smoothing: 0.0,
            weights: self.class_weights.as_ref(),
        };
        classes.of_labels(logs.move_axis(axis, 1)?, labels)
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

    fn along<E: Float>(
        &self,
        axis: isize,
        scores: &DynTensor<E>,
        labels: &DynTensor<i64>,
    ) -> Result<(DynTensor<E>, Mean<E>)> {
        let logs = scores.composing("cross_entropy", &[labels.sizes()], || {
            scores.log_softmax(axis)?.move_axis(axis, 1)
        })?;
        self.classes().of_labels(logs, labels)
    }

    fn of_probabilities_along<E: Float>(
        &self,
        axis: isize,
        scores: &DynTensor<E>,
        target: &DynTensor<E>,
    ) -> Result<DynTensor<E>> {
        let logs = scores.log_softmax(axis)?.move_axis(axis, 1)?;
        if target.rank() == 0 {
            return self.classes().of_probabilities(&logs, target);
        }
        check_sums("cross_entropy", &target.raw, false, target.raw.axis("cross_entropy", axis)?)?;
        self.classes().of_probabilities(&logs, &target.move_axis(axis, 1)?)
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
        Losses::of(self.of_probabilities_along(1, scores.as_dyn(), target.as_dyn()))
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
        Losses::with_mean(scores.and_then(|scores| self.along(-1, &scores, labels.as_dyn())))
    }
}

macro_rules! of_labels {
    ($($loss:ident $op:literal $input:ident,)*) => {$(
        impl $loss {
            /// The loss of each label, of `[batch, ..]`.
            ///
            /// # Panics
            /// If a label is out of range, or the classes may be on another axis than 1.
            #[track_caller]
            pub fn of<S: Labeled<L>, L: Shape, E: Float>(&self, $input: &Tensor<S, E>, labels: &Tensor<L, i64>) -> Losses<L, E> {
                let () = S::CHECK;
                // Where the type gives the number of classes, or names tell, the compiler has checked this.
                let is_clear = S::SIZES.get(1).is_some_and(Option::is_some) || const { crate::shape::assert::names_say_axis_1::<S, L>() }.is_some();
                let checked = if is_clear { Ok(()) } else { check_sizes($op, $input.sizes(), labels.sizes()) };
                Losses::with_mean(checked.and_then(|()| self.along(1, $input.as_dyn(), labels.as_dyn())))
            }

            /// The same loss with the classes on `AXIS`: -1 for a language model's `[batch, steps, classes]`.
            #[must_use]
            pub fn with_class_axis<const AXIS: isize>(self) -> ClassAxis<Self, AXIS> {
                ClassAxis(self)
            }
        }

        impl<const AXIS: isize> ClassAxis<$loss, AXIS> {
            /// The loss of each label. The labels have all axes but that of the classes.
            ///
            /// # Panics
            /// If a label is out of range.
            #[track_caller]
            pub fn of<S: LabeledAlong<AXIS, L>, L: Shape, E: Float>(&self, $input: &Tensor<S, E>, labels: &Tensor<L, i64>) -> Losses<L, E> {
                let () = S::CHECK;
                Losses::with_mean(self.0.along(AXIS, $input.as_dyn(), labels.as_dyn()))
            }
        }
    )*};
}

of_labels! {
    Nll "nll" log_probabilities,
    CrossEntropy "cross_entropy" scores,
}

impl<const AXIS: isize> ClassAxis<CrossEntropy, AXIS> {
    /// The loss of each sample whose `target` is a probability for each class.
    #[track_caller]
    pub fn of_probabilities<S, T: Shape, E: Float>(
        &self,
        scores: &Tensor<S, E>,
        target: &Tensor<T, E>,
    ) -> Losses<<S as HasAxis<AXIS>>::Without, E>
    where
        S: HasAxis<AXIS> + SameShape<T>,
    {
        Losses::of(self.0.of_probabilities_along(AXIS, scores.as_dyn(), target.as_dyn()))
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
            |[x, target]| {
                check_sums("", &x.raw, false, 1)?;
                x_ln_y(&target, &x)?.sum_axis(1)?.neg()
            },
        ))
    }
}

pub mod shortcut {
    use super::{CrossEntropy, Float, Labeled, LabeledAlong, Shape, Tensor};

    /// The mean cross entropy of raw class scores, `[batch, classes, ..]`, against class numbers.
    ///
    /// It applies the softmax itself. As in PyTorch, a sample whose label is -100 does not count.
    /// [`CrossEntropy`] has the other settings and reductions. [`cross_entropy_last`] takes a language
    /// model's `[batch, steps, classes]`.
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

    /// [`cross_entropy`] of scores with their classes last, such as `[batch, steps, classes]`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let loss = cross_entropy_last(&Tensor::<s![1, 2, 4]>::zeros(), &Tensor::from([[3, 0]]));
    /// assert!((loss.item() - 4.0_f32.ln()).abs() < 1e-6);
    /// ```
    ///
    /// # Panics
    /// If a label is out of range, or `Dyn` sizes differ.
    #[track_caller]
    pub fn cross_entropy_last<S: LabeledAlong<-1, L>, L: Shape, E: Float>(
        scores: &Tensor<S, E>,
        labels: &Tensor<L, i64>,
    ) -> Tensor<(), E> {
        let () = S::CHECK;
        CrossEntropy::new().with_class_axis::<-1>().of(scores, labels).mean()
    }
}

impl<E: Float> DynTensor<E> {
    /// [`cross_entropy`](crate::nn::cross_entropy), with this tensor as the scores.
    ///
    /// # Errors
    /// If the shapes are not `[batch, classes, ..]` and `[batch, ..]`, or would fit with the classes last too, or
    /// a label is out of range.
    pub fn cross_entropy(&self, labels: &DynTensor<i64>) -> Result<Self> {
        check_sizes("cross_entropy", self.sizes(), labels.sizes())?;
        self.cross_entropy_axis(labels, 1)
    }

    /// [`cross_entropy`](Self::cross_entropy) with the classes on `axis`.
    ///
    /// # Errors
    /// If the labels do not have the other axes, or one is out of range.
    pub fn cross_entropy_axis(&self, labels: &DynTensor<i64>, axis: isize) -> Result<Self> {
        CrossEntropy::new().along(axis, self, labels).and_then(|(each, mean)| mean.of(&each))
    }
}
