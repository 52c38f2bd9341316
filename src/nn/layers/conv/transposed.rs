//! The transposed convolution layer.

use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::param::fan_in_uniform;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::ops::conv::weight_order;
use crate::shape::{Const, ConvTransposeInput, Quotient, TransposedWindow, Windows};
use crate::{Float, Tensor};

macro_rules! aliases {
    ($($(#[$doc:meta])* $name:ident $count:literal)*) => {$(
        $(#[$doc])*
        pub type $name<
            const I: usize,
            const O: usize,
            const K: usize,
            const S: usize = 1,
            const P: usize = 0,
            const OP: usize = 0,
            const D: usize = 1,
            const G: usize = 1,
            E = f32,
        > = ConvTranspose<I, O, [TransposedWindow<K, S, P, OP, D>; $count], G, E>;
    )*};
}

aliases! {
    /// [`ConvTranspose2d`] along one axis.
    ConvTranspose1d 1
    /// A 2d transposed convolution from `I` channels to `O`.
    ///
    /// The parameters after those are the kernel size, stride, padding, output padding, dilation and
    /// groups. It takes `[batch, I, height, width]`, with or without the batch.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let up = ConvTranspose2d::<16, 8, 3, 2, 1, 1>::init(&mut StdRng::seed_from_u64(0));
    /// let y: Tensor<s![1, 8, 14, 18]> = up.forward(Tensor::<s![1, 16, 7, 9]>::zeros());
    /// ```
    ConvTranspose2d 2
    /// [`ConvTranspose2d`] along three axes.
    ConvTranspose3d 3
}

/// A transposed convolution from `I` channels to `O` in `G` groups, with one [`TransposedWindow`] per
/// axis in `W`. Types such as [`ConvTranspose2d`] are short for the usual cases.
#[derive(Module, Clone, Debug)]
#[doc(alias = "Deconv")]
#[non_exhaustive]
pub struct ConvTranspose<
    const I: usize,
    const O: usize,
    W: Windows,
    const G: usize = 1,
    E: Float = f32,
    B: Presence = With,
> {
    /// The filters, as `[I, O / G, kernel sizes..]`.
    #[module(init = |rng| Param::stored_in(&fan_in_uniform(Self::fan_in(), rng), &weight_order(W::SIZES.len() + 2)))]
    pub weight: Param<Weight<I, O, W, G>, E>,
    /// One number per output channel.
    #[module(init = |rng| B::make(|| Param::<(Const<O>,), E>::new(fan_in_uniform(Self::fan_in(), rng))))]
    pub bias: B::Of<Param<(Const<O>,), E>>,
}

type Weight<const I: usize, const O: usize, W, const G: usize> =
    <W as Windows>::Weight<Const<I>, Quotient<Const<O>, Const<G>>>;

impl<const I: usize, const O: usize, W: Windows, const G: usize, E: Float, B: Presence>
    ConvTranspose<I, O, W, G, E, B>
{
    /// PyTorch takes it from the weight's second axis, though here that is the outputs.
    fn fan_in() -> usize {
        W::SIZES.iter().map(|window| window.kernel).product::<usize>() * O / G.max(1)
    }
}

impl<S, const I: usize, const O: usize, W: Windows, const G: usize, E: Float, B: Presence>
    Forward<Tensor<S, E>> for ConvTranspose<I, O, W, G, E, B>
where
    S: ConvTransposeInput<I, O, W, G>,
{
    type Output = Tensor<<S as ConvTransposeInput<I, O, W, G>>::Out, E>;

    #[track_caller]
    fn forward(&self, x: Tensor<S, E>) -> Self::Output {
        let () = S::CHECK;
        let (weight, bias) = (self.weight.raw().clone(), raw_of::<B, _, _>(&self.bias).cloned());
        Tensor::from_op(x.into_raw().conv_transpose(weight, bias, W::SIZES, G))
    }
}
