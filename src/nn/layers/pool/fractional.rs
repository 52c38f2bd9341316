//! The fractional max pooling layer.

use crate::nn::module::stream::Stream;
use crate::nn::{Forward, Module};
use crate::ops::pool::unpool::Pooled;
use crate::shape::{Const, Extents, FractionalPoolInput, Shape, StaticShape, assert};
use crate::tensor::{RawTensor, trace};
use crate::{DynTensor, Float, Result, Tensor};

/// A 2d [`FractionalMaxPool`] with kernel size `K`, to this height and width.
pub type FractionalMaxPool2d<const K: usize, const H: usize, const W: usize = H> =
    FractionalMaxPool<(Const<K>, Const<K>), (Const<H>, Const<W>)>;
/// A 3d [`FractionalMaxPool`] with kernel size `K`, to this depth, height and width.
pub type FractionalMaxPool3d<
    const K: usize,
    const D: usize,
    const H: usize = D,
    const W: usize = H,
> = FractionalMaxPool<(Const<K>, Const<K>, Const<K>), (Const<D>, Const<H>, Const<W>)>;

/// A max pool with kernels of the shape `K`, at random steps that give the sizes `T`.
///
/// As in PyTorch, it is random in eval mode too, unless it is [given samples](Self::with_samples).
/// Its numbers come from a stream of its own, which `init` seeds.
///
/// ```
/// use shapewise::prelude::*;
///
/// type ByRatio = FractionalMaxPool<s![2, 2], [Scale<2, 3>; 2]>;
/// let pool = ByRatio::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![1, 3, 8, 20]> = pool.forward(Tensor::<s![1, 3, 13, 30]>::zeros());
/// ```
#[derive(Module, Clone, Debug)]
pub struct FractionalMaxPool<K: StaticShape, T: Extents + 'static> {
    #[module(skip)]
    kernel: K,
    #[module(skip)]
    extents: T,
    stream: Stream,
    #[module(skip)]
    samples: Option<DynTensor<f64>>,
}

impl<K: StaticShape, T: Extents> FractionalMaxPool<K, T> {
    /// Fixes its windows by these [samples](crate::PoolSamples), which a plan needs.
    /// `Tensor::scalar(0.5)` spreads them evenly.
    #[must_use]
    pub fn with_samples<S: Shape>(self, samples: Tensor<S, f64>) -> Self {
        Self { samples: Some(samples.into_dyn()), ..self }
    }

    pub(crate) fn pool<E: Float>(&self, x: RawTensor) -> Result<Pooled> {
        const { assert::not_empty(T::SIZES) };
        let draw = |sizes: &[usize]| match &self.samples {
            Some(samples) => samples.raw.clone().cast(E::DTYPE),
            None => {
                let reason = "draws random numbers; fix them with `with_samples`";
                trace::forbid("fractional_max_pool", reason, Some(&x));
                let mut rng = self.stream.next_rng();
                Ok(DynTensor::<E>::rand(sizes, &mut rng)?.raw)
            }
        };
        x.clone().fractional_max_pool(
            self.kernel.sizes().as_ref(),
            self.extents.extents().as_ref(),
            draw,
        )
    }
}

impl<S: FractionalPoolInput<K, T>, K: StaticShape, T: Extents, E: Float> Forward<Tensor<S, E>>
    for FractionalMaxPool<K, T>
{
    type Output = Tensor<<S as FractionalPoolInput<K, T>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        Tensor::from_op(self.pool::<E>(x.into_raw()).map(|pooled| pooled.values))
    }
}
