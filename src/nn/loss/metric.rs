//! The losses that pull vectors together or push them apart. The vectors lie along the last axis.

use super::Losses;
use super::losses::elementwise;
use crate::shape::{HasAxis, SameShape, Shape};
use crate::{DynTensor, Float, Tensor};

loss! {
    /// One less the cosine of two vectors, where the target is 1; and how far it is over the margin, where that is -1.
    CosineEmbedding {
        /// Sets the margin.
        with_margin(margin: f64 = 0.0): finite;
    }
}

impl CosineEmbedding {
    /// The loss of each pair.
    #[track_caller]
    pub fn of<S, U: Shape, T: Shape, E: Float>(
        &self,
        first: &Tensor<S, E>,
        second: &Tensor<U, E>,
        target: &Tensor<T, E>,
    ) -> Losses<<S as HasAxis<-1>>::Without, E>
    where
        S: HasAxis<-1, Without: SameShape<T>> + SameShape<U>,
    {
        const OP: &str = "cosine_embedding";
        let cosines = elementwise(OP, [first.as_dyn(), second.as_dyn()], |[a, b]| {
            // PyTorch adds 1e-12 to each sum of squares.
            let unit = |x: &DynTensor<E>| {
                x / x.norm_axis_keep(-1, 2.0)?.hypot(E::from_f64(1e-6))?.broadcast(x.sizes())?
            };
            (unit(&a)? * unit(&b)?)?.sum_axis(-1)
        });
        Losses::of(cosines.and_then(|cosines| {
            elementwise(OP, [&cosines, target.as_dyn()], |[cosines, target]| {
                let over = (&cosines - E::from_f64(self.margin))?.clamp_min(E::zero())?;
                target.eq(E::one())?.choose(
                    ((-cosines)? + E::one())?,
                    target.eq(-E::one())?.choose(over, E::zero())?,
                )
            })
        }))
    }
}

loss! {
    /// How far a negative example falls short of being further from the anchor than a positive one, by the margin.
    TripletMargin {
        /// Sets the margin.
        with_margin(margin: f64 = 1.0): positive;
        /// Sets the `p` of the distance.
        with_p(p: f64 = 2.0);
        /// Sets what is added to each difference, so that equal vectors have a gradient.
        with_eps(eps: f64 = 1e-6): non_negative;
        /// Sets whether the negative's distance to the positive counts instead, where that is smaller.
        with_swap(swap: bool = false);
    }
}

impl TripletMargin {
    /// The loss of each triplet.
    #[track_caller]
    pub fn of<S, P: Shape, N: Shape, E: Float>(
        &self,
        anchor: &Tensor<S, E>,
        positive: &Tensor<P, E>,
        negative: &Tensor<N, E>,
    ) -> Losses<<S as HasAxis<-1>>::Without, E>
    where
        S: HasAxis<-1> + SameShape<P> + SameShape<N>,
    {
        let distance =
            |a: &DynTensor<E>, b: &DynTensor<E>| a.pairwise_distance(b, self.p, self.eps);
        let given = [anchor.as_dyn(), positive.as_dyn(), negative.as_dyn()];
        Losses::of(elementwise("triplet_margin", given, |[anchor, positive, negative]| {
            let mut far = distance(&anchor, &negative)?;
            if self.swap {
                far = far.minimum(distance(&positive, &negative)?)?;
            }
            ((distance(&anchor, &positive)? - far)? + E::from_f64(self.margin))?
                .clamp_min(E::zero())
        }))
    }
}
