//! A depthwise convolution over generic channels needs one bound.
use shapewise::prelude::*;
use shapewise::shape::DivisibleBy;

#[derive(Module, Sequential)]
struct Separable<const I: usize, const O: usize> {
    depthwise: Conv2d<I, I, 3, 1, 1, 1, I>,
    pointwise: Conv2d<I, O, 1>,
}

fn twice<const C: usize, H: Dim>(
    block: &Separable<C, C>,
    x: Tensor<s![{ C }, H, H]>,
) -> Tensor<s![{ C }, H, H]>
where
    Const<C>: DivisibleBy<C>,
{
    block.forward(block.forward(x))
}

fn main() {
    let block = Separable::<6, 6>::init(&mut StdRng::seed_from_u64(0));
    let _ = twice(&block, Tensor::<s![6, 5, 5]>::zeros());
}
