//! The losses that are zero once a margin is kept.

use super::Losses;
use super::classes::pick_labels;
use super::losses::{class_weights, elementwise_loss};
use crate::shape::{Dim, Labeled, SameShape, Shape};
use crate::{DynTensor, Float, Result, Tensor};

loss! {
    /// The input, a distance, where the target is 1; and how far it is under the margin, where that is -1.
    HingeEmbedding {
        /// Sets the margin.
        with_margin(margin: f64 = 1.0): finite;
    }
}
elementwise_loss!(HingeEmbedding "hinge_embedding" |loss, input, target: T| {
    let short = ((-&input)? + E::from_f64(loss.margin))?.clamp_min(E::zero())?;
    short.masked_fill(target.eq(E::one())?, E::zero())? + input.masked_fill(target.eq(-E::one())?, E::zero())?
});

loss! {
    /// How far the first input falls short of leading the second by the margin, where the target is 1; and
    /// the reverse, where it is -1.
    MarginRanking {
        /// Sets the margin.
        with_margin(margin: f64 = 0.0): finite;
    }
}
elementwise_loss!(MarginRanking "margin_ranking" |loss, first, second: U, target: T| {
    (((second - first)? * target)? + E::from_f64(loss.margin))?.clamp_min(E::zero())
});

loss! {
    /// How far each sample's label falls short of leading each other class by the margin, over the number of classes.
    MultiMargin {
        /// Sets the margin.
        with_margin(margin: f64 = 1.0): finite;
        /// Sets whether each shortfall is squared, as with PyTorch's `p=2`.
        with_squared(squared: bool = false);
    }
    /// Sets how much a sample of each class counts.
    with_class_weights(class_weights);
}

impl MultiMargin {
    /// The loss of each sample of `[batch, classes]`.
    ///
    /// # Panics
    /// If a label is out of range.
    #[track_caller]
    pub fn of<B: Dim, C: Dim, L: Shape, E: Float>(
        &self,
        scores: &Tensor<(B, C), E>,
        labels: &Tensor<L, i64>,
    ) -> Losses<L, E>
    where
        (B, C): Labeled<L>,
    {
        let (scores, labels) = (scores.as_dyn(), labels.as_dyn());
        Losses::of(
            scores.composing("multi_margin", &[labels.sizes()], || self.each(scores, labels)),
        )
    }

    fn each<E: Float>(
        &self,
        scores: &DynTensor<E>,
        labels: &DynTensor<i64>,
    ) -> Result<DynTensor<E>> {
        let classes = scores.sizes()[1];
        let bar = (pick_labels(scores, labels)? - E::from_f64(self.margin))?
            .broadcast_axis(1, classes)?;
        let short = (scores - bar)?.relu()?.put(1, labels, E::zero())?;
        let each = if self.squared { short.square()? } else { short }.mean_axis(1)?;
        class_weights(self.class_weights.as_ref(), classes)?
            .into_iter()
            .try_fold(each, |each, weights| each * weights.take(labels)?)
    }
}

loss! {
    /// [`MultiMargin`] with a margin of 1, for samples that have several labels each.
    MultilabelMargin {}
}

impl MultilabelMargin {
    /// The loss of each sample of `[batch, classes]`. Its labels are those in its row before the first negative number.
    ///
    /// # Panics
    /// If a label is out of range.
    #[track_caller]
    pub fn of<B: Dim, C: Dim, L: Shape, E: Float>(
        &self,
        scores: &Tensor<(B, C), E>,
        labels: &Tensor<L, i64>,
    ) -> Losses<(B,), E>
    where
        (B, C): SameShape<L>,
    {
        let (scores, labels) = (scores.as_dyn(), labels.as_dyn());
        Losses::of(
            scores.composing("multilabel_margin", &[labels.sizes()], || Self::each(scores, labels)),
        )
    }

    fn each<E: Float>(scores: &DynTensor<E>, labels: &DynTensor<i64>) -> Result<DynTensor<E>> {
        if scores.sizes() != labels.sizes() {
            return scores.raw.refuse("", "the shapes must be equal");
        }
        let (classes, counts) = (scores.sizes()[1], labels.lt(0)?.cast::<i64>()?.cumsum(1)?.eq(0)?);
        let labels = counts.choose(labels, 0)?;
        let is_other =
            labels.zeros_like()?.scatter_add(1, &labels, counts.cast::<i64>()?)?.eq(0)?;
        // `[batch, labels, other classes]`
        let bars = (scores.gather(1, &labels)? - E::one())?.broadcast_axis(2, classes)?;
        let short = (scores.broadcast_axis(1, classes)? - bars)?.relu()?;
        let is_pair =
            (counts.broadcast_axis(2, classes)? & is_other.broadcast_axis(1, classes)?)?;
        is_pair.choose(short, E::zero())?.sum_axis(1)?.mean_axis(1)
    }
}
