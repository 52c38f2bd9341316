//! Max pooling with windows at random steps.

use rand::Rng;

use super::unpool::Pooled;
use crate::graph::Op;
use crate::graph::ir::Requirement;
use crate::kernels::conv::geometry::three_axes;
use crate::kernels::elementwise::plain::Comparison;
use crate::kernels::pool::argmax::{self, Regions};
use crate::shape::{Extent, Extents, FractionalPoolInput, Shape, assert};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_float,
};
use crate::{DType, DynTensor, Error, Float, Result, Tensor};

/// What places a fractional pool's windows: a generator as `&mut rng`, or a borrowed tensor.
///
/// The tensor has a number from 0 to 1 for each sample, channel and spatial axis, or broadcasts to
/// that. As in PyTorch, the numbers are in the order of the axes, except that a 2d pool has the
/// width's first.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot place a fractional pool's windows",
    note = "pass a generator as `&mut rng`, or `&samples` with the input's element type"
)]
pub trait PoolSamples<E>: sealed::Draw<E> {}

mod sealed {
    pub trait Draw<E> {
        fn draw(self, sizes: &[usize]) -> crate::Result<crate::tensor::RawTensor>;
    }
}

impl<E: Float, R: Rng + ?Sized> PoolSamples<E> for &mut R {}
impl<E: Float, R: Rng + ?Sized> sealed::Draw<E> for &mut R {
    fn draw(self, sizes: &[usize]) -> Result<RawTensor> {
        Ok(DynTensor::<E>::rand(sizes, self)?.raw)
    }
}

impl<E> PoolSamples<E> for &DynTensor<E> {}
impl<E> sealed::Draw<E> for &DynTensor<E> {
    fn draw(self, _: &[usize]) -> Result<RawTensor> {
        Ok(self.raw.clone())
    }
}

impl<S, E> PoolSamples<E> for &Tensor<S, E> {}
impl<S, E> sealed::Draw<E> for &Tensor<S, E> {
    fn draw(self, _: &[usize]) -> Result<RawTensor> {
        Ok(self.raw().clone())
    }
}

/// The pixel that wins each window. Inputs: the images, and the samples.
#[derive(Debug)]
pub(crate) struct FractionalMaxPoolIndices {
    pub regions: Regions,
    pub kernel: [usize; 3],
}

impl Function for FractionalMaxPoolIndices {
    fn name(&self) -> &'static str {
        "fractional_max_pool"
    }

    fn traced(&self, x: Axes) -> Traced {
        let [kernel, sizes] = [self.kernel, self.regions.output]
            .map(|all| all[5 - x.len()..].iter().copied().collect());
        Traced::Op(Op::FractionalMaxPool { kernel, sizes })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, samples, regions) =
            (inputs[0].contiguous()?, inputs[1].contiguous()?, &self.regions);
        let axes = x.sizes().len() - 2;
        let mut out =
            Array::row_major(DType::I32, &x.sizes().ending_in(&regions.output[3 - axes..]))?;
        let (full, pooled) = (regions.input_pixels(), regions.output_pixels());
        let cost = pooled.saturating_mul(4 * self.kernel.iter().product::<usize>() + 16);
        with_float!(x.dtype(), |E| {
            let samples = samples.dense::<E>();
            if let Some(wrong) = samples.iter().find(|sample| !(0.0..=1.0).contains(*sample)) {
                let reason = format!("the random samples must be from 0 to 1, but one is {wrong}");
                return Err(Error::op(self.name(), &[&x.sizes()], reason));
            }
            threads::for_each_chunk(out.dense_mut(), pooled, cost, |planes, out| {
                let (samples, x) =
                    (&samples[planes.start * axes..], &x.dense()[planes.start * full..]);
                argmax::fractional(regions, self.kernel, axes, samples, x, out);
            });
        });
        Ok(out)
    }

    fn backward(&self, _: RawTensor, _: &mut Backward<'_>) -> Result<()> {
        unreachable!("positions have no gradient")
    }
}

impl RawTensor {
    pub(crate) fn fractional_argmax(
        &self,
        kernel: &[usize],
        extents: &[Extent],
    ) -> Result<FractionalMaxPoolIndices> {
        let op = "fractional_max_pool";
        let regions = self.regions(op, extents)?;
        if kernel.len() != extents.len() {
            let reason = format!(
                "there are {} kernel sizes for {} output sizes",
                kernel.len(),
                extents.len()
            );
            return self.refuse(op, reason);
        }
        let kernel = three_axes(kernel);
        for ((&size, &count), &kernel) in regions.input.iter().zip(&regions.output).zip(&kernel) {
            if kernel == 0 || kernel.saturating_add(count - 1) > size {
                let reason = format!(
                    "an output size of {count} with a pool size of {kernel} does not fit in an input of size {size}"
                );
                return self.refuse(
                    op,
                    if kernel == 0 { "a pool size of 0 is not allowed" } else { &reason },
                );
            }
        }
        Ok(FractionalMaxPoolIndices { regions, kernel })
    }

    /// `draw` is given the sizes that the samples must have.
    pub(crate) fn fractional_max_pool(
        self,
        kernel: &[usize],
        extents: &[Extent],
        draw: impl FnOnce(&[usize]) -> Result<Self>,
    ) -> Result<Pooled> {
        let find = self.fractional_argmax(kernel, extents)?;
        self.pool_by_argmax(extents.len(), |x| {
            let sizes = [x.sizes()[0], x.sizes()[1], extents.len()];
            let mut samples = draw(&sizes)?;
            if samples.is_traced() {
                let within = |bound, limit| samples.clone().compare_with(bound, limit);
                let holds = within(Comparison::Ge, 0.0)?.bitand(within(Comparison::Le, 1.0)?)?;
                samples = samples.requiring(holds, Requirement::PoolSamples)?;
            }
            let Ok(all) = samples.clone().broadcast(&sizes) else {
                return x.refuse_with(
                    &samples,
                    find.name(),
                    format!("the random samples must be {sizes:?}"),
                );
            };
            Ok((Self::apply(find, [x, all])?, None))
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// The [fractional max pool](Tensor::fractional_max_pool) of `[batch,] channels, ..`.
    ///
    /// # Errors
    /// If the windows do not fit, or the samples have the wrong shape or are not from 0 to 1.
    #[doc(alias = "fractional_max_pool2d", alias = "fractional_max_pool3d")]
    pub fn fractional_max_pool(
        &self,
        kernel: &[usize],
        extents: &[Extent],
        samples: impl PoolSamples<E>,
    ) -> Result<Self> {
        let pooled =
            self.raw.clone().fractional_max_pool(kernel, extents, |sizes| samples.draw(sizes))?;
        Ok(Self::from_raw(pooled.values))
    }

    /// [`fractional_max_pool`](Self::fractional_max_pool), and [where](Tensor::max_pool_with_indices)
    /// each maximum was.
    ///
    /// # Errors
    /// As for [`fractional_max_pool`](Self::fractional_max_pool).
    pub fn fractional_max_pool_with_indices(
        &self,
        kernel: &[usize],
        extents: &[Extent],
        samples: impl PoolSamples<E>,
    ) -> Result<(Self, DynTensor<i64>)> {
        Self::from_pooled(
            self.raw.clone().fractional_max_pool(kernel, extents, |sizes| samples.draw(sizes)),
        )
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    fn fractional<T: Extents>(
        &self,
        kernel: impl Shape,
        extents: T,
        samples: impl PoolSamples<E>,
    ) -> Result<Pooled> {
        const { assert::not_empty(T::SIZES) };
        let (kernel, extents) = (kernel.sizes(), extents.extents());
        self.raw()
            .clone()
            .fractional_max_pool(kernel.as_ref(), extents.as_ref(), |sizes| samples.draw(sizes))
    }

    /// The largest element of windows of the sizes `kernel`, which are spread at random steps over
    /// the last axes of `[batch,] channels, ..` to give the sizes `extents`.
    ///
    /// The layer is [`FractionalMaxPool`](crate::nn::FractionalMaxPool).
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (x, mut rng) = (Tensor::<s![4, 3, 10, 20]>::zeros(), StdRng::seed_from_u64(0));
    /// let kernel = (Const::<2>, Const::<2>);
    /// let y: Tensor<s![4, 3, 7, 14]> = x.fractional_max_pool(kernel, [Scale::<7, 10>; 2], &mut rng);
    /// ```
    ///
    /// # Panics
    /// If the windows do not fit a `Dyn` size, or the samples have the wrong shape or are not from 0 to 1.
    #[track_caller]
    #[doc(alias = "fractional_max_pool2d", alias = "fractional_max_pool3d")]
    pub fn fractional_max_pool<K: Shape, T: Extents>(
        &self,
        kernel: K,
        extents: T,
        samples: impl PoolSamples<E>,
    ) -> Tensor<<S as FractionalPoolInput<K, T>>::Out, E>
    where
        S: FractionalPoolInput<K, T>,
    {
        Tensor::from_op(self.fractional(kernel, extents, samples).map(|pooled| pooled.values))
    }

    /// [`fractional_max_pool`](Self::fractional_max_pool), and [where](Self::max_pool_with_indices)
    /// each maximum was.
    ///
    /// # Panics
    /// As for [`fractional_max_pool`](Self::fractional_max_pool).
    #[track_caller]
    pub fn fractional_max_pool_with_indices<K: Shape, T: Extents, Out: Shape>(
        &self,
        kernel: K,
        extents: T,
        samples: impl PoolSamples<E>,
    ) -> (Tensor<Out, E>, Tensor<Out, i64>)
    where
        S: FractionalPoolInput<K, T, Out = Out>,
    {
        Tensor::from_pooled(self.fractional(kernel, extents, samples))
    }
}
