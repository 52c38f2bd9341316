//! Average pooling over one to three axes.

use super::max_pool::pixel_cost;
use crate::graph::Op;
use crate::graph::ir::TrainingOp;
use crate::graph::ir::geometry::windows_of;
use crate::kernels::conv::geometry::Geometry;
use crate::kernels::pool::{self, Divisor};
use crate::ops::conv::windows::Role;
use crate::shape::{PoolInput, Shape, WindowSizes, Windows};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_float,
};
use crate::{DynTensor, Element, Float, Result, Tensor};

/// Averages each window or, `reversed`, shares each number out over its window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AvgPool {
    pub geometry: Geometry,
    pub divisor: Divisor,
    pub reversed: bool,
}

impl AvgPool {
    fn run<E: Real + Element>(&self, channels: usize, from: &[E], out: &mut [E]) {
        let Self { ref geometry, divisor, reversed } = *self;
        let cost = |pixels: usize| pixels.saturating_mul(pixel_cost(geometry, channels));
        if reversed {
            let (full, pooled) =
                (geometry.input_pixels() * channels, geometry.output_pixels() * channels);
            threads::for_each_item(out, full, cost(geometry.output_pixels()), |image, out| {
                out.fill(E::zero());
                pool::add_shares(
                    level(),
                    geometry,
                    divisor,
                    channels,
                    &from[image * pooled..][..pooled],
                    out,
                );
            });
        } else {
            let width = geometry.output[2];
            threads::for_each_chunk(out, width * channels, cost(width), |lines, out| {
                pool::average(level(), geometry, divisor, lines, channels, from, out);
            });
        }
    }
}

impl Function for AvgPool {
    fn name(&self) -> &'static str {
        if self.reversed { "avg_pool's gradient" } else { "avg_pool" }
    }

    fn traced(&self, x: Axes) -> Traced {
        let windows = windows_of(&self.geometry, x.len(), Role::Pool);
        if self.reversed {
            Traced::Training(TrainingOp::AvgPoolGradient {
                geometry: self.geometry,
                divisor: self.divisor,
            })
        } else {
            Traced::Op(Op::AvgPool { windows, divisor: self.divisor })
        }
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (from, Geometry { input, output, .. }) = (inputs[0].channels_last()?, self.geometry);
        let channels = from.sizes()[1];
        let mut out = from.images_like(channels, if self.reversed { input } else { output })?;
        with_float!(from.dtype(), |E| self.run::<E>(channels, from.dense(), out.dense_mut()));
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| RawTensor::apply(Self { reversed: !self.reversed, ..*self }, [g]))
    }
}

impl RawTensor {
    pub(crate) fn avg_pool(self, windows: &[WindowSizes], divisor: Divisor) -> Result<Self> {
        let geometry = self.geometry("avg_pool", Role::Pool, windows)?;
        if divisor == Divisor::Fixed(0) {
            return self.refuse("avg_pool", "a divisor of 0 is not allowed");
        }
        self.with_batch(windows.len(), |x| {
            Self::apply(AvgPool { geometry, divisor, reversed: false }, [x])
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// The mean of each window over the last axes of `[batch,] channels, ..`, padding included.
    ///
    /// # Errors
    /// As for [`max_pool`](Self::max_pool).
    #[doc(alias = "avg_pool1d", alias = "avg_pool2d", alias = "avg_pool3d")]
    pub fn avg_pool(&self, windows: &[WindowSizes]) -> Result<Self> {
        self.avg_pool_with(windows, Divisor::default())
    }

    /// The sum of each window, over `divisor`.
    ///
    /// # Errors
    /// As for [`max_pool`](Self::max_pool), and if the divisor is 0.
    pub fn avg_pool_with(&self, windows: &[WindowSizes], divisor: Divisor) -> Result<Self> {
        self.raw.clone().avg_pool(windows, divisor).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The mean of each window over the last axes of `[batch,] channels, ..`, in which padding
    /// counts as zeros. The layer is [`AvgPool`](crate::nn::AvgPool).
    ///
    /// # Panics
    /// If a window does not fit a `Dyn` size.
    #[track_caller]
    #[doc(alias = "avg_pool1d", alias = "avg_pool2d", alias = "avg_pool3d")]
    pub fn avg_pool<W: Windows>(&self, windows: W) -> Tensor<<S as PoolInput<W>>::Out, E>
    where
        S: PoolInput<W>,
    {
        self.avg_pool_with(windows, Divisor::default())
    }

    /// The sum of each window, over `divisor`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, windows) = (Tensor::from([[2.0_f32, 4.0]]), [Window::<2, 1, 1>]);
    /// assert_eq!(x.avg_pool(windows).to_vec(), [1.0, 3.0, 2.0]);
    /// assert_eq!(x.avg_pool_with(windows, Divisor::WithoutPadding).to_vec(), [2.0, 3.0, 4.0]);
    /// ```
    ///
    /// # Panics
    /// If a window does not fit a `Dyn` size, or the divisor is 0.
    #[track_caller]
    pub fn avg_pool_with<W: Windows>(
        &self,
        _windows: W,
        divisor: Divisor,
    ) -> Tensor<<S as PoolInput<W>>::Out, E>
    where
        S: PoolInput<W>,
    {
        Tensor::from_op(self.raw().clone().avg_pool(W::SIZES, divisor))
    }
}
