//! Max pooling over one to three axes.

use super::unpool::{Direction, Pooled, Unpool};
use crate::graph::Op;
use crate::graph::ir::geometry::windows_of;
use crate::kernels::conv::geometry::Geometry;
use crate::kernels::pool;
use crate::ops::conv::windows::Role;
use crate::shape::{PoolInput, Shape, WindowSizes, Windows};
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Few, Function, RawTensor, Traced, is_recording, threads,
    with_float,
};
use crate::{DType, DynTensor, Element, Float, Result, Tensor};

/// The touches for one output pixel: each tap takes at least a vector, and the window a few more.
pub(crate) fn pixel_cost(geometry: &Geometry, channels: usize) -> usize {
    geometry.taps().saturating_mul(channels.max(8)).saturating_add(64)
}

#[derive(Debug)]
pub(crate) struct MaxPool(pub Geometry);

/// The pixel that wins each window.
#[derive(Debug)]
pub(crate) struct MaxPoolIndices(pub Geometry);

/// Writes the maxima, the argmax indices or both. What is not wanted is empty.
fn max_pool<E: Real + Element>(geometry: &Geometry, x: &Array, out: &mut [E], argmax: &mut [i32]) {
    let (channels, lines) = (x.sizes()[1], geometry.lines(x.sizes()[0]));
    let cost = (lines * geometry.output[2]).saturating_mul(pixel_cost(geometry, channels));
    let (share, line) = (threads::share(lines, cost), geometry.output[2] * channels);
    let (mut out, mut argmax) = (out.chunks_mut(share * line), argmax.chunks_mut(share * line));
    let task = |first| (first, out.next().unwrap_or_default(), argmax.next().unwrap_or_default());
    threads::for_each((0..lines).step_by(share).map(task), cost, |(first, out, argmax)| {
        let (lines, x) = (first..lines.min(first + share), x.dense());
        match argmax {
            [] => pool::max(level(), geometry, lines, channels, x, out),
            _ => pool::max_and_argmax(level(), geometry, lines, channels, x, out, argmax),
        }
    });
}

impl Function for MaxPool {
    fn name(&self) -> &'static str {
        "max_pool"
    }

    fn traced(&self, x: Axes) -> Traced {
        Traced::Op(Op::MaxPool { windows: windows_of(&self.0, x.len(), Role::Pool) })
    }

    fn forward(&self, Call { inputs, extra }: Call<'_>) -> Result<Array> {
        let x = inputs[0].channels_last()?;
        let mut out = x.images_like(x.sizes()[1], self.0.output)?;
        let argmax = match extra {
            Some(extra) => {
                extra.insert(x.images_of(DType::I32, x.sizes()[1], self.0.output)?).dense_mut()
            }
            None => &mut [][..],
        };
        with_float!(x.dtype(), |E| max_pool::<E>(&self.0, &x, out.dense_mut(), argmax));
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let route = Unpool { direction: Direction::Add, full: pass.sizes(0) };
        pass.give(0, |pass| RawTensor::apply(route, [g, pass.extra()]))
    }
}

impl Function for MaxPoolIndices {
    fn name(&self) -> &'static str {
        "max_pool's indices"
    }

    fn traced(&self, x: Axes) -> Traced {
        Traced::Op(Op::MaxPoolWithIndices { windows: windows_of(&self.0, x.len(), Role::Pool) })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let x = inputs[0].channels_last()?;
        let mut out = x.images_of(DType::I32, x.sizes()[1], self.0.output)?;
        with_float!(x.dtype(), |E| max_pool::<E>(&self.0, &x, &mut [], out.dense_mut()));
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("positions have no gradient")
    }
}

impl RawTensor {
    pub(crate) fn max_pool(self, windows: &[WindowSizes]) -> Result<Self> {
        if self.is_in_training_plan() && self.is_tracked() && is_recording() {
            return Ok(self.max_pool_with_argmax(windows)?.values);
        }
        let geometry = self.geometry("max_pool", Role::Pool, windows)?;
        self.with_batch(windows.len(), |x| Self::apply(MaxPool(geometry), [x]))
    }

    pub(crate) fn max_pool_with_argmax(self, windows: &[WindowSizes]) -> Result<Pooled> {
        let geometry = self.geometry("max_pool", Role::Pool, windows)?;
        self.pool_by_argmax(windows.len(), |x| {
            if x.is_traced() {
                return Ok((Self::apply(MaxPoolIndices(geometry), [x])?, None));
            }
            // Outside a plan, one pass finds both.
            let mut argmax = None;
            let values = MaxPool(geometry)
                .forward(Call { inputs: Few::from_iter([x.array]), extra: Some(&mut argmax) })?;
            Ok((argmax.expect("it was asked for").into(), Some(values.into())))
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// The largest element of each window over the last axes of `[batch,] channels, ..`.
    ///
    /// # Errors
    /// If there are not one to three windows, or one does not fit or is padded by over half.
    #[doc(alias = "max_pool1d", alias = "max_pool2d", alias = "max_pool3d")]
    pub fn max_pool(&self, windows: &[WindowSizes]) -> Result<Self> {
        self.raw.clone().max_pool(windows).map(Self::from_raw)
    }

    /// [`max_pool`](Self::max_pool), and [where](Tensor::max_pool_with_indices) each maximum was.
    ///
    /// # Errors
    /// As for [`max_pool`](Self::max_pool).
    pub fn max_pool_with_indices(&self, windows: &[WindowSizes]) -> Result<(Self, DynTensor<i64>)> {
        Self::from_pooled(self.raw.clone().max_pool_with_argmax(windows))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The largest element of each window over the last axes of `[batch,] channels, ..`, or NaN if
    /// there is one.
    ///
    /// A [`Window`](crate::shape::Window) has stride 1 unless you give another. The layer is
    /// [`MaxPool`](crate::nn::MaxPool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![8, 3, 7, 7]>::zeros();
    /// let down: Tensor<s![8, 3, 3, 3]> = x.max_pool([Window::<2, 2>; 2]);
    /// let up: Tensor<s![8, 3, 4, 4]> = x.max_pool([CeilWindow::<2, 2>; 2]);
    /// ```
    ///
    /// # Panics
    /// If a window does not fit a `Dyn` size.
    #[track_caller]
    #[doc(alias = "max_pool1d", alias = "max_pool2d", alias = "max_pool3d")]
    pub fn max_pool<W: Windows>(&self, _windows: W) -> Tensor<<S as PoolInput<W>>::Out, E>
    where
        S: PoolInput<W>,
    {
        Tensor::from_op(self.raw().clone().max_pool(W::SIZES))
    }

    /// [`max_pool`](Self::max_pool), and the row-major position of each maximum in its own plane.
    ///
    /// The first of equal numbers wins, and so does the last NaN. A dilated window that covers only
    /// padding gives -∞ and -1.
    ///
    /// # Panics
    /// If a window does not fit a `Dyn` size.
    #[track_caller]
    #[doc(alias = "return_indices")]
    pub fn max_pool_with_indices<W: Windows, Out: Shape>(
        &self,
        _windows: W,
    ) -> (Tensor<Out, E>, Tensor<Out, i64>)
    where
        S: PoolInput<W, Out = Out>,
    {
        Tensor::from_pooled(self.raw().clone().max_pool_with_argmax(W::SIZES))
    }
}
