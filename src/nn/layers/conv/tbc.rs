//! The convolution layer for sequences whose time comes first.

use crate::nn::module::param::fan_in_uniform;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::shape::{Const, ConvTbcInput, Window};
use crate::{Float, Tensor};

/// A convolution along the time of `[time, batch, I]`, to `O` channels, with kernel size `K` and
/// padding `P`.
///
/// ```
/// use shapewise::prelude::*;
///
/// let conv = ConvTbc::<4, 8, 3, 1>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![50, 2, 8]> = conv.forward(Tensor::<s![50, 2, 4]>::zeros());
/// ```
#[derive(Module, Clone, Debug)]
#[non_exhaustive]
pub struct ConvTbc<
    const I: usize,
    const O: usize,
    const K: usize,
    const P: usize = 0,
    E: Float = f32,
    B: Presence = With,
> {
    /// A matrix for each tap.
    #[module(init = |rng| Param::new(fan_in_uniform(K * I, rng)))]
    pub weight: Param<(Const<K>, Const<I>, Const<O>), E>,
    /// One number per output channel.
    #[module(init = |rng| B::make(|| Param::<(Const<O>,), E>::new(fan_in_uniform(K * I, rng))))]
    pub bias: B::Of<Param<(Const<O>,), E>>,
}

impl<S, const I: usize, const O: usize, const K: usize, const P: usize, E: Float, B: Presence>
    Forward<Tensor<S, E>> for ConvTbc<I, O, K, P, E, B>
where
    S: ConvTbcInput<Const<I>, Window<K, 1, P>>,
{
    type Output = Tensor<<S as ConvTbcInput<Const<I>, Window<K, 1, P>>>::Out<Const<O>>, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let bias = B::get::<Param<(Const<O>,), E>>(&self.bias);
        x.conv_tbc(&self.weight, bias.map(|bias| &**bias), Window::<K, 1, P>)
    }
}
