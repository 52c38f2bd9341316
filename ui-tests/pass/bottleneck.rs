//! A generic block of `4 * C` channels that takes them as a number or as a formula.
use shapewise::prelude::*;
use shapewise::shape::{Meet, Product};

#[derive(Module)]
struct Bottleneck<const C: usize> {
    reduce: layer!(Conv2d(4 * C, C, 1)),
    expand: layer!(Conv2d(C, 4 * C, 1)),
}

impl<B: Dim, I, H: Dim, W: Dim, const C: usize> Forward<Tensor<s![B, I, H, W]>> for Bottleneck<C>
where
    I: Dim + Meet<Product<Const<4>, Const<C>>>,
{
    type Output = Tensor<s![B, I, H, W]>;

    fn forward(&self, x: Self::Output) -> Self::Output {
        let wide: Tensor<s![B, 4 * { C }, H, W]> = x.clone().fit();
        self.expand.forward(self.reduce.forward(wide).relu()).fit::<s![B, I, H, W]>() + x
    }
}

fn main() {
    let block = Bottleneck::<4>::init(&mut StdRng::seed_from_u64(0));
    let _: Tensor<s![2, 16, 8, 8]> = block.forward(Tensor::<s![2, 16, 8, 8]>::ones());
}
