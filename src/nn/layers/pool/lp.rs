//! The power pooling layers.

use crate::methods::PoolFeatures;
use crate::nn::{Forward, Module};
use crate::shape::{FeaturePoolInput, PoolInput, Window, Windows};
use crate::{Float, Tensor};

/// A 1d [`LpPool`]: kernel size and stride.
pub type LpPool1d<const K: usize, const S: usize = K> = LpPool<[Window<K, S>; 1]>;
/// A 2d [`LpPool`]: kernel size and stride.
pub type LpPool2d<const K: usize, const S: usize = K> = LpPool<[Window<K, S>; 2]>;
/// A 3d [`LpPool`]: kernel size and stride.
pub type LpPool3d<const K: usize, const S: usize = K> = LpPool<[Window<K, S>; 3]>;

/// The p-th root of each window's sum of p-th powers: see [`Tensor::lp_pool`].
#[derive(Module, Clone, Copy, Debug)]
#[doc(alias = "LPPool")]
pub struct LpPool<W: Windows> {
    #[module(skip)]
    windows: W,
    #[module(skip, init = EUCLIDEAN)]
    power: f64,
}

const EUCLIDEAN: f64 = 2.0;

impl<W: Windows> Default for LpPool<W> {
    fn default() -> Self {
        Self { windows: W::default(), power: EUCLIDEAN }
    }
}

impl<W: Windows> LpPool<W> {
    /// Sets p, which must not be 0. The default is 2.
    #[must_use]
    #[doc(alias = "norm_type")]
    pub fn with_power(self, power: f64) -> Self {
        Self { power, ..self }
    }
}

impl<S: PoolInput<W>, W: Windows, E: Float> Forward<Tensor<S, E>> for LpPool<W> {
    type Output = Tensor<<S as PoolInput<W>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.lp_pool(self.windows, self.power)
    }
}

/// An [`LpPool`] of `K` features at a time, with stride `S`. The features are axis 1, after a batch.
#[derive(Module, Clone, Copy, Debug)]
pub struct FeatureLpPool<const K: usize, const S: usize = K> {
    #[module(skip, init = EUCLIDEAN)]
    power: f64,
}

impl<const K: usize, const S: usize> Default for FeatureLpPool<K, S> {
    fn default() -> Self {
        Self { power: EUCLIDEAN }
    }
}

impl<const K: usize, const S: usize> FeatureLpPool<K, S> {
    /// Sets p, which must not be 0. The default is 2.
    #[must_use]
    pub fn with_power(self, power: f64) -> Self {
        Self { power }
    }
}

impl<X, const K: usize, const S: usize, E: Float> Forward<Tensor<X, E>> for FeatureLpPool<K, S>
where
    X: FeaturePoolInput<1, Window<K, S>>,
{
    type Output = Tensor<<X as FeaturePoolInput<1, Window<K, S>>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<X, E>) -> Self::Output {
        x.feature_lp_pool::<1>(Window::<K, S>, self.power)
    }
}
