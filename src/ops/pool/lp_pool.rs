//! Pools that take the p-th root of each window's sum of p-th powers.

use shapewise_macros::extension;

use crate::ops::conv::windows::Role;
use crate::shape::{FeaturePoolInput, OneWindow, PoolInput, Shape, WindowSizes, Windows};
use crate::tensor::RawTensor;
use crate::{Divisor, DynTensor, Float, Result, Tensor};

impl RawTensor {
    pub(crate) fn lp_pool(self, windows: &[WindowSizes], power: f64) -> Result<Self> {
        let taps = self.geometry("lp_pool", Role::Pool, windows)?.taps();
        match power {
            f64::INFINITY => return self.abs()?.max_pool(windows),
            f64::NEG_INFINITY => return self.abs()?.negate()?.max_pool(windows)?.negate(),
            _ if power == 0.0 || power.is_nan() => {
                return self.refuse("lp_pool", format!("a power of {power} is not allowed"));
            }
            _ => {}
        }
        let powers = self.raise(power)?;
        // As in PyTorch, a window that hangs over the end counts as a whole one of the same mean.
        let sums = match windows.iter().any(|window| window.ceil_mode) {
            true => powers.avg_pool(windows, Divisor::WithPadding)?.scale(taps as f64)?,
            false => powers.avg_pool(windows, Divisor::Fixed(1))?,
        };
        // This changes no value, but stops the root's infinite slope at 0.
        let stopped = match sums.is_tracked() {
            true => sums.clone().where_nonzero(sums.detach())?,
            false => sums,
        };
        stopped.raise(power.recip())
    }

    /// Calls `apply` on a batch of 1d images that run along `axis`, and shapes its result likewise.
    pub(crate) fn along(
        self,
        axis: usize,
        apply: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        let sizes = self.sizes();
        let (outer, inner) = (sizes[..axis].iter().product(), sizes[axis + 1..].iter().product());
        // Vectors run across the channels, so there should be many.
        let [batch, channels] = if inner == 1 && outer > 1 { [1, outer] } else { [outer, inner] };
        let lines = self.reshape(&[outer, sizes[axis], inner])?.transpose(1, 2)?;
        let out = apply(lines.reshape(&[batch, channels, sizes[axis]])?)?;
        let sizes = sizes.with(axis, out.sizes()[2]);
        out.reshape(&[outer, inner, sizes[axis]])?.transpose(1, 2)?.reshape(&sizes)
    }

    pub(crate) fn feature_lp_pool(
        self,
        axis: isize,
        window: WindowSizes,
        power: f64,
    ) -> Result<Self> {
        let (op, sizes) = ("feature_lp_pool", self.sizes());
        let axis = self.axis(op, axis)?;
        self.along(axis, |x| x.lp_pool(&[window], power))
            .map_err(|error| error.of_op(op, &[&sizes]))
    }
}

impl<E: Float> DynTensor<E> {
    /// The [power pool](Tensor::lp_pool) of each window over the last axes of `[batch,] channels, ..`.
    ///
    /// # Errors
    /// As for [`max_pool`](Self::max_pool), and if `power` is 0 or NaN.
    #[doc(alias = "lp_pool1d", alias = "lp_pool2d", alias = "lp_pool3d")]
    pub fn lp_pool(&self, windows: &[WindowSizes], power: f64) -> Result<Self> {
        self.raw.clone().lp_pool(windows, power).map(Self::from_raw)
    }

    /// [`lp_pool`](Self::lp_pool) along any one axis, such as the features.
    ///
    /// # Errors
    /// As for [`lp_pool`](Self::lp_pool), and if there is no such axis.
    pub fn feature_lp_pool(&self, axis: isize, window: WindowSizes, power: f64) -> Result<Self> {
        self.raw.clone().feature_lp_pool(axis, window, power).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// `(Σ xᵖ)^(1/p)` for each window over the last axes of `[batch,] channels, ..`.
    ///
    /// As in PyTorch, signs are kept, an infinite power gives the largest absolute value, and the
    /// gradient is 0 where the sum is. The layer is [`LpPool`](crate::nn::LpPool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[3.0_f32, 4.0, -5.0, 12.0]]);
    /// assert_eq!(x.lp_pool([Window::<2, 2>], 2.0).to_vec(), [5.0, 13.0]);
    /// ```
    ///
    /// # Panics
    /// If a window does not fit a `Dyn` size, or `power` is 0 or NaN.
    #[track_caller]
    #[doc(alias = "lp_pool1d", alias = "lp_pool2d", alias = "lp_pool3d")]
    pub fn lp_pool<W: Windows>(
        &self,
        _windows: W,
        power: f64,
    ) -> Tensor<<S as PoolInput<W>>::Out, E>
    where
        S: PoolInput<W>,
    {
        Tensor::from_op(self.raw().clone().lp_pool(W::SIZES, power))
    }
}

/// A tensor's `feature_lp_pool`, with the window `W`.
#[extension(PoolFeatures)]
impl<S: Shape, E: Float, W: OneWindow> Tensor<S, E> {
    /// [`lp_pool`](Tensor::lp_pool) along `AXIS`, such as the features. The layer is
    /// [`FeatureLpPool`](crate::nn::FeatureLpPool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![8, 12, 5]>::zeros();
    /// let y: Tensor<s![8, 4, 5]> = x.feature_lp_pool::<1>(Window::<3, 3>, 2.0);
    /// ```
    ///
    /// # Panics
    /// As for [`lp_pool`](Tensor::lp_pool).
    #[track_caller]
    fn feature_lp_pool<const AXIS: isize>(
        &self,
        _window: W,
        power: f64,
    ) -> Tensor<<S as FeaturePoolInput<AXIS, W>>::Out, E>
    where
        S: FeaturePoolInput<AXIS, W>,
    {
        Tensor::from_op(self.raw().clone().feature_lp_pool(AXIS, W::SIZES, power))
    }
}
