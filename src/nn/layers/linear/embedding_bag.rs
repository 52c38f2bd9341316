//! Tables of vectors that are read in bags.

use super::embedding::{Lookup, lookup_methods};
use crate::nn::module::settings::settings;
use crate::nn::{Forward, Module, Param};
use crate::shape::{Dim, Lengthen, Margin, SameShape};
use crate::{Const, DynTensor, Error, Float, Result, SortOrder, Tensor};

/// How an [`EmbeddingBag`] makes one vector of a bag's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BagMode {
    /// Their sum.
    Sum,
    /// Their mean.
    #[default]
    Mean,
    /// The largest of each component.
    Max,
}

/// An [`Embedding`](crate::nn::Embedding) that gives one vector for each bag of indices.
///
/// `forward` takes bags of one size, `[bags, indices]`. The padding index is not part of a bag, and an empty
/// bag gives zeros.
///
/// ```
/// use shapewise::prelude::*;
///
/// let words = EmbeddingBag::<100, 8>::init(&mut StdRng::seed_from_u64(0)).with_mode(BagMode::Sum);
/// let even: Tensor<s![2, 8]> = words.forward(Tensor::from([[17, 4], [99, 3]]));
/// let uneven: Tensor<s![2, 8]> = words.bags(&Tensor::from([17, 4, 99]), &Tensor::from([0, 2]));
/// ```
///
/// # Panics
/// Its methods panic if an index is out of range, or if the offsets do not rise from 0 to at most the
/// number of indices.
#[derive(Module, Clone, Debug)]
pub struct EmbeddingBag<const N: usize, const D: usize, E: Float = f32> {
    /// The table.
    #[module(init = |rng| Param::drawn(Tensor::randn(rng)))]
    pub weight: Param<(Const<N>, Const<D>), E>,
    #[module(skip)]
    lookup: Lookup,
    #[module(skip)]
    mode: BagMode,
}

/// The bag of each of `count` indices.
fn bags_from(offsets: &DynTensor<i64>, count: usize) -> Result<DynTensor<i64>> {
    let bounds = DynTensor::concat([offsets, &DynTensor::full(&[1], count as i64)?], 0)?;
    let falls = bounds.slice(0, 1..)?.lt(bounds.slice(0, ..offsets.len())?)?.any()?;
    let is_wrong = (falls | bounds.select(0, 0)?.ne(0)?)?.cast::<i64>()?;
    // A look-up makes the check part of a plan too.
    let before_first = DynTensor::full(&[1], -1)?.take(&is_wrong).map_err(|error| match error {
        Error::Op { .. } => {
            Error::op("", &[], format!("the offsets must rise from 0 to at most {count}"))
        }
        other => other,
    })?;
    DynTensor::<i64>::zeros(&[count + 1])?
        .scatter_add(0, offsets, 1)?
        .cumsum(0)?
        .slice(0, ..count)?
        + before_first
}

/// Drops the bag that starts at the last offset.
fn without_last<E: Float>(bags: &DynTensor<E>) -> Result<DynTensor<E>> {
    match bags.sizes()[0] {
        0 => bags.raw.refuse("embedding_bag", "there must be an offset for the end"),
        count => bags.slice(0, ..count - 1),
    }
}

impl<const N: usize, const D: usize, E: Float> EmbeddingBag<N, D, E> {
    lookup_methods!();

    settings! {
        /// Sets how a bag's vectors are combined. The default is their mean.
        with_mode(mode: BagMode);
    }

    /// Bags of any sizes. Each starts at its offset in `indices`, and ends where the next starts.
    #[track_caller]
    pub fn bags<L: Dim, B: Dim>(
        &self,
        indices: &Tensor<(L,), i64>,
        offsets: &Tensor<(B,), i64>,
    ) -> Tensor<(B, Const<D>), E> {
        Tensor::of(self.apply(indices.as_dyn(), offsets.as_dyn(), None))
    }

    /// [`bags`](Self::bags), with each index's vector multiplied by its weight first.
    #[track_caller]
    #[doc(alias = "per_sample_weights")]
    pub fn weighted_bags<L: Dim, B: Dim, W: Dim>(
        &self,
        indices: &Tensor<(L,), i64>,
        offsets: &Tensor<(B,), i64>,
        weights: &Tensor<(W,), E>,
    ) -> Tensor<(B, Const<D>), E>
    where
        (L,): SameShape<(W,)>,
    {
        Tensor::of(self.apply(indices.as_dyn(), offsets.as_dyn(), Some(weights.as_dyn())))
    }

    /// [`bags`](Self::bags) with one more offset, at which the last bag ends.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let words = EmbeddingBag::<100, 8>::init(&mut StdRng::seed_from_u64(0));
    /// let _: Tensor<s![2, 8]> = words.bags_between(&Tensor::from([17, 4, 99]), &Tensor::from([0, 2, 3]));
    /// ```
    #[track_caller]
    #[doc(alias = "include_last_offset")]
    pub fn bags_between<L: Dim, B: Lengthen<Margin<0, -1>>>(
        &self,
        indices: &Tensor<(L,), i64>,
        bounds: &Tensor<(B,), i64>,
    ) -> Tensor<(B::Out, Const<D>), E> {
        Tensor::of(without_last(self.bags(indices, bounds).as_dyn()))
    }

    /// [`weighted_bags`](Self::weighted_bags) with one more offset, at which the last bag ends.
    #[track_caller]
    pub fn weighted_bags_between<L: Dim, B: Lengthen<Margin<0, -1>>, W: Dim>(
        &self,
        indices: &Tensor<(L,), i64>,
        bounds: &Tensor<(B,), i64>,
        weights: &Tensor<(W,), E>,
    ) -> Tensor<(B::Out, Const<D>), E>
    where
        (L,): SameShape<(W,)>,
    {
        Tensor::of(without_last(self.weighted_bags(indices, bounds, weights).as_dyn()))
    }

    fn apply(
        &self,
        indices: &DynTensor<i64>,
        offsets: &DynTensor<i64>,
        weights: Option<&DynTensor<E>>,
    ) -> Result<DynTensor<E>> {
        let (table, count) = (self.weight.as_dyn(), offsets.len());
        table.composing("embedding_bag", &[indices.sizes()], || {
            let (mut rows, mut bags) =
                (self.lookup.rows(table, indices)?, bags_from(offsets, indices.len())?);
            if let Some(weights) = weights {
                if weights.len() != indices.len() {
                    return weights.raw.refuse("", "there must be a weight for each index");
                }
                rows = (weights.broadcast_axis(1, D)? * rows)?;
            }
            if let Some(padding) = self.lookup.padding_index {
                // Padding goes into one more bag, which is dropped.
                bags = bags.masked_fill(indices.eq(padding as i64)?, count as i64)?;
            }
            self.combine(&rows, &bags, count + 1)?.slice(0, ..count)
        })
    }

    fn combine(
        &self,
        rows: &DynTensor<E>,
        bags: &DynTensor<i64>,
        count: usize,
    ) -> Result<DynTensor<E>> {
        let sums = || {
            DynTensor::<E>::zeros(&[count, D])?.scatter_add(0, &bags.broadcast_axis(1, D)?, rows)
        };
        match self.mode {
            BagMode::Sum => sums(),
            BagMode::Mean => {
                let sizes = DynTensor::<E>::zeros(&[count])?.scatter_add(0, bags, E::one())?;
                sums()? / sizes.clamp_min(E::one())?.broadcast_axis(1, D)?
            }
            BagMode::Max => {
                // Written in rising order, each bag's largest is the one that stays.
                let order = rows.argsort(0, SortOrder::Ascending)?;
                let winners = DynTensor::full(&[count, D], bags.len() as i64)?.scatter(
                    0,
                    &bags.take(&order)?,
                    &order,
                )?;
                DynTensor::concat([rows, &DynTensor::zeros(&[1, D])?], 0)?.gather(0, &winners)
            }
        }
    }
}

impl<B: Dim, L: Dim, const N: usize, const D: usize, E: Float> Forward<Tensor<(B, L), i64>>
    for EmbeddingBag<N, D, E>
{
    type Output = Tensor<(B, Const<D>), E>;

    #[track_caller]
    fn forward(&self, indices: Tensor<(B, L), i64>) -> Self::Output {
        let (bags, len) = indices.shape();
        let offsets = Tensor::from_fn_shaped((bags,), |bag| (bag * len.size()) as i64);
        self.bags(&indices.reshape_to((crate::Dyn(indices.len()),)), &offsets)
    }
}
