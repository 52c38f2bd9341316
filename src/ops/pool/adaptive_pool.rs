//! Pools whose windows follow from the size of the output, and global pools.

use super::unpool::Pooled;
use crate::graph::Op;
use crate::kernels::conv::geometry::three_axes;
use crate::kernels::pool::argmax::{self, Regions};
use crate::ops::conv::windows::MAX_POSITIONS;
use crate::ops::resize::resample::Rule;
use crate::shape::{Extent, Extents, GlobalPoolInput, ResizeInput, Shape, assert};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_float,
};
use crate::{DType, DynTensor, Float, Result, Tensor};

/// The pixel that wins each window.
#[derive(Debug)]
pub(crate) struct AdaptiveMaxPoolIndices(pub Regions);

impl Function for AdaptiveMaxPoolIndices {
    fn name(&self) -> &'static str {
        "adaptive_max_pool"
    }

    fn traced(&self, x: Axes) -> Traced {
        Traced::Op(Op::AdaptiveMaxPool {
            sizes: self.0.output[5 - x.len()..].iter().copied().collect(),
        })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, regions) = (inputs[0].channels_last()?, &self.0);
        let (channels, [planes, rows, columns]) = (x.sizes()[1], regions.output);
        let mut out = x.images_of(DType::I32, channels, regions.output)?;
        let cost = (regions.input_pixels() / (planes * rows) + columns) * channels.max(8);
        threads::for_each_chunk(out.dense_mut(), columns * channels, cost, |lines, out| {
            with_float!(x.dtype(), |E| argmax::adaptive::<E>(
                level(),
                regions,
                lines.start,
                channels,
                x.dense(),
                out
            ));
        });
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("positions have no gradient")
    }
}

impl RawTensor {
    /// The sizes before and after a max pool to `extents`.
    pub(crate) fn regions(&self, op: &'static str, extents: &[Extent]) -> Result<Regions> {
        let (input, output) = (self.spatial_sizes(op, extents.len())?, self.resized(op, extents)?);
        if input.iter().product::<usize>() > MAX_POSITIONS {
            return self.refuse(op, format!("an image has over {MAX_POSITIONS} pixels"));
        }
        Ok(Regions { input: three_axes(&input), output: three_axes(&output) })
    }

    pub(crate) fn adaptive_max_pool(self, extents: &[Extent]) -> Result<Pooled> {
        let regions = self.regions("adaptive_max_pool", extents)?;
        self.pool_by_argmax(extents.len(), |x| {
            Ok((Self::apply(AdaptiveMaxPoolIndices(regions), [x])?, None))
        })
    }

    pub(crate) fn adaptive_avg_pool(self, extents: &[Extent]) -> Result<Self> {
        let op = "adaptive_avg_pool";
        let (outputs, first) = (self.resized(op, extents)?, self.rank() - extents.len());
        // A reduction is more accurate for the mean of a whole axis.
        let whole: Axes = (first..self.rank()).filter(|axis| outputs[axis - first] == 1).collect();
        let x = if whole.is_empty() { self } else { self.mean_keep(whole)? };
        let inputs = x.sizes();
        x.resample(
            op,
            inputs[first..].iter().zip(&*outputs).map(|(&from, &to)| Rule::area(from, to)),
            false,
        )
    }

    fn global_pool(
        self,
        op: &'static str,
        count: usize,
        pool: fn(Self, &[Extent]) -> Result<Self>,
    ) -> Result<Self> {
        self.spatial_sizes(op, count)?;
        let sizes = self.sizes();
        pool(self, &[Extent::Size(1); 3][..count])?.reshape(&sizes[..sizes.len() - count])
    }

    pub(crate) fn global_avg_pool(self, count: usize) -> Result<Self> {
        self.global_pool("global_avg_pool", count, Self::adaptive_avg_pool)
    }

    pub(crate) fn global_max_pool(self, count: usize) -> Result<Self> {
        self.global_pool("global_max_pool", count, |x, ones| Ok(x.adaptive_max_pool(ones)?.values))
    }
}

impl<E: Float> DynTensor<E> {
    /// Averages the last axes of `[batch,] channels, ..` over windows that give the sizes `extents`.
    ///
    /// # Errors
    /// If there are not one to three extents, or a size is 0.
    #[doc(
        alias = "adaptive_avg_pool1d",
        alias = "adaptive_avg_pool2d",
        alias = "adaptive_avg_pool3d"
    )]
    pub fn adaptive_avg_pool(&self, extents: &[Extent]) -> Result<Self> {
        self.raw.clone().adaptive_avg_pool(extents).map(Self::from_raw)
    }

    /// The largest element of each of the windows that give the sizes `extents`.
    ///
    /// # Errors
    /// As for [`adaptive_avg_pool`](Self::adaptive_avg_pool).
    #[doc(
        alias = "adaptive_max_pool1d",
        alias = "adaptive_max_pool2d",
        alias = "adaptive_max_pool3d"
    )]
    pub fn adaptive_max_pool(&self, extents: &[Extent]) -> Result<Self> {
        Ok(Self::from_raw(self.raw.clone().adaptive_max_pool(extents)?.values))
    }

    /// [`adaptive_max_pool`](Self::adaptive_max_pool), and [where](Tensor::max_pool_with_indices)
    /// each maximum was.
    ///
    /// # Errors
    /// As for [`adaptive_avg_pool`](Self::adaptive_avg_pool).
    pub fn adaptive_max_pool_with_indices(
        &self,
        extents: &[Extent],
    ) -> Result<(Self, DynTensor<i64>)> {
        Self::from_pooled(self.raw.clone().adaptive_max_pool(extents))
    }

    /// The mean over the `count` spatial axes of `[batch,] channels, ..`, which are removed.
    ///
    /// # Errors
    /// If `count` is not 1 to 3, or does not suit the tensor's axes, or one of those is empty.
    pub fn global_avg_pool(&self, count: usize) -> Result<Self> {
        self.raw.clone().global_avg_pool(count).map(Self::from_raw)
    }

    /// The largest element over the `count` spatial axes, which are removed.
    ///
    /// # Errors
    /// As for [`global_avg_pool`](Self::global_avg_pool).
    pub fn global_max_pool(&self, count: usize) -> Result<Self> {
        self.raw.clone().global_max_pool(count).map(Self::from_raw)
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Averages the last axes of `[batch,] channels, ..` over windows that give the sizes `extents`.
    ///
    /// Of `m` windows on `n` inputs, window `i` goes from `i * n / m`, rounded down, to
    /// `(i + 1) * n / m`, rounded up. The layer is [`AdaptiveAvgPool`](crate::nn::AdaptiveAvgPool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let any = Tensor::<s![2, 3, Dyn, 9]>::zeros_shaped((Const, Const, Dyn(31), Const));
    /// let fixed: Tensor<s![2, 3, 7, 9]> = any.adaptive_avg_pool((Const::<7>, Scale::<1>));
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size is 0.
    #[track_caller]
    #[doc(
        alias = "adaptive_avg_pool1d",
        alias = "adaptive_avg_pool2d",
        alias = "adaptive_avg_pool3d"
    )]
    pub fn adaptive_avg_pool<T: Extents>(&self, extents: T) -> Tensor<<S as ResizeInput<T>>::Out, E>
    where
        S: ResizeInput<T>,
    {
        const { assert::not_empty(T::SIZES) };
        Tensor::from_op(self.raw().clone().adaptive_avg_pool(extents.extents().as_ref()))
    }

    /// The largest element of each of the windows of [`adaptive_avg_pool`](Self::adaptive_avg_pool).
    /// The layer is [`AdaptiveMaxPool`](crate::nn::AdaptiveMaxPool).
    ///
    /// # Panics
    /// If a `Dyn` size is 0.
    #[track_caller]
    #[doc(
        alias = "adaptive_max_pool1d",
        alias = "adaptive_max_pool2d",
        alias = "adaptive_max_pool3d"
    )]
    pub fn adaptive_max_pool<T: Extents>(&self, extents: T) -> Tensor<<S as ResizeInput<T>>::Out, E>
    where
        S: ResizeInput<T>,
    {
        const { assert::not_empty(T::SIZES) };
        let pooled = self.raw().clone().adaptive_max_pool(extents.extents().as_ref());
        Tensor::from_op(pooled.map(|pooled| pooled.values))
    }

    /// [`adaptive_max_pool`](Self::adaptive_max_pool), and [where](Self::max_pool_with_indices) each
    /// maximum was.
    ///
    /// # Panics
    /// If a `Dyn` size is 0.
    #[track_caller]
    pub fn adaptive_max_pool_with_indices<T: Extents, Out: Shape>(
        &self,
        extents: T,
    ) -> (Tensor<Out, E>, Tensor<Out, i64>)
    where
        S: ResizeInput<T, Out = Out>,
    {
        const { assert::not_empty(T::SIZES) };
        Tensor::from_pooled(self.raw().clone().adaptive_max_pool(extents.extents().as_ref()))
    }

    /// The mean over the `N` spatial axes of `[batch,] channels, ..`, which are removed. The layer
    /// is [`GlobalAvgPool`](crate::nn::GlobalAvgPool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let features: Tensor<s![2, 64]> = Tensor::<s![2, 64, 7, 7]>::zeros().global_avg_pool::<2>();
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` size other than the batch is 0.
    #[track_caller]
    pub fn global_avg_pool<const N: usize>(&self) -> Tensor<<S as GlobalPoolInput<N>>::Out, E>
    where
        S: GlobalPoolInput<N>,
    {
        Tensor::from_op(self.raw().clone().global_avg_pool(N))
    }

    /// The largest element over the `N` spatial axes, which are removed. The first of equal ones
    /// gets all the gradient. The layer is [`GlobalMaxPool`](crate::nn::GlobalMaxPool).
    ///
    /// # Panics
    /// If a `Dyn` size other than the batch is 0.
    #[track_caller]
    pub fn global_max_pool<const N: usize>(&self) -> Tensor<<S as GlobalPoolInput<N>>::Out, E>
    where
        S: GlobalPoolInput<N>,
    {
        Tensor::from_op(self.raw().clone().global_max_pool(N))
    }
}
