//! The convolution layer for sequences whose time comes first.

use rand::Rng;

use super::no_bias::sealed::Sealed;
use super::param::fan_in_uniform;
use super::{Forward, HasBias, Module, NoBias, Param};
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
pub struct ConvTbc<
    const I: usize,
    const O: usize,
    const K: usize,
    const P: usize = 0,
    E: Float = f32,
> {
    /// A matrix for each tap.
    #[module(init = |rng| Self::init_weight(rng))]
    pub weight: Param<(Const<K>, Const<I>, Const<O>), E>,
    /// One number per output channel.
    #[module(init = |rng| Param::new(fan_in_uniform(K * I, rng)))]
    pub bias: Param<(Const<O>,), E>,
}

impl<const I: usize, const O: usize, const K: usize, const P: usize, E: Float> Sealed
    for ConvTbc<I, O, K, P, E>
{
}
impl<const I: usize, const O: usize, const K: usize, const P: usize, E: Float> HasBias
    for ConvTbc<I, O, K, P, E>
{
    type Shape = (Const<K>, Const<I>, Const<O>);
    type Element = E;
    type Settings = ();

    fn init_weight<R: Rng + ?Sized>(rng: &mut R) -> Param<Self::Shape, E> {
        Param::new(fan_in_uniform(K * I, rng))
    }
}

impl<S, const I: usize, const O: usize, const K: usize, const P: usize, E: Float>
    Forward<Tensor<S, E>> for ConvTbc<I, O, K, P, E>
where
    S: ConvTbcInput<Const<I>, Window<K, 1, P>>,
{
    type Output = Tensor<<S as ConvTbcInput<Const<I>, Window<K, 1, P>>>::Out<Const<O>>, E>;

    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.conv_tbc(&self.weight, Some(&self.bias), Window::<K, 1, P>)
    }
}

impl<S, const I: usize, const O: usize, const K: usize, const P: usize, E: Float>
    Forward<Tensor<S, E>> for NoBias<ConvTbc<I, O, K, P, E>>
where
    S: ConvTbcInput<Const<I>, Window<K, 1, P>>,
{
    type Output = Tensor<<S as ConvTbcInput<Const<I>, Window<K, 1, P>>>::Out<Const<O>>, E>;

    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        x.conv_tbc(&self.weight, None, Window::<K, 1, P>)
    }
}
