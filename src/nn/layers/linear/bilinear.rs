//! The layer that multiplies two inputs.

use crate::nn::layers::options::presence::raw_of;
use crate::nn::module::param::fan_in_uniform;
use crate::nn::{Forward, Module, Param, Presence, With};
use crate::shape::{LinearInput, SameShape};
use crate::tensor::RawTensor;
use crate::{Const, Float, Result, Tensor};

/// `aᵀ × weight × b + bias`: from a pair of `I` and `J` features to `O`, after any other axes.
///
/// ```
/// use shapewise::prelude::*;
///
/// let layer = Bilinear::<3, 4, 5>::init(&mut StdRng::seed_from_u64(0));
/// let y: Tensor<s![8, 5]> = layer.forward((Tensor::<s![8, 3]>::ones(), Tensor::<s![8, 4]>::ones()));
/// ```
#[derive(Module, Clone, Debug)]
#[non_exhaustive]
pub struct Bilinear<
    const I: usize,
    const J: usize,
    const O: usize,
    E: Float = f32,
    B: Presence = With,
> {
    /// One matrix per output.
    #[module(init = |rng| Param::new(fan_in_uniform(I, rng)))]
    pub weight: Param<(Const<O>, Const<I>, Const<J>), E>,
    /// One number per output.
    #[module(init = |rng| B::make(|| Param::<(Const<O>,), E>::new(fan_in_uniform(I, rng))))]
    pub bias: B::Of<Param<(Const<O>,), E>>,
}

fn bilinear(
    a: RawTensor,
    b: RawTensor,
    weight: &RawTensor,
    bias: Option<&RawTensor>,
) -> Result<RawTensor> {
    let ([outputs, left, right], sizes) = (weight.sizes().around(1), a.sizes());
    if sizes != sizes.ending_in(&[left]) || b.sizes() != sizes.ending_in(&[right]) {
        return a.refuse_with(
            &b,
            "bilinear",
            format!("they must have {left} and {right} features, and the same other axes"),
        );
    }
    let rows = sizes.around(sizes.len() - 1)[0];
    let spread = |x: RawTensor, own: [usize; 3]| x.reshape(&own)?.broadcast(&[rows, left, right]);
    let products =
        spread(a, [rows, left, 1])?.mul(spread(b, [rows, 1, right])?)?.flatten_from(1)?;
    products
        .linear(weight.clone().flatten_from(1)?, bias.cloned())?
        .reshape(&sizes.ending_in(&[outputs]))
}

impl<S, T, const I: usize, const J: usize, const O: usize, E: Float, B: Presence>
    Forward<(Tensor<S, E>, Tensor<T, E>)> for Bilinear<I, J, O, E, B>
where
    S: LinearInput<I, Out<O>: SameShape<<T as LinearInput<J>>::Out<O>>>,
    T: LinearInput<J>,
{
    type Output = Tensor<
        <<S as LinearInput<I>>::Out<O> as SameShape<<T as LinearInput<J>>::Out<O>>>::Common,
        E,
    >;

    #[track_caller]
    fn forward(&self, (a, b): (Tensor<S, E>, Tensor<T, E>)) -> Self::Output {
        let ((), ()) = (S::CHECK, T::CHECK);
        Tensor::from_op(bilinear(
            a.into_raw(),
            b.into_raw(),
            self.weight.raw(),
            raw_of::<B, _, _>(&self.bias),
        ))
    }
}
