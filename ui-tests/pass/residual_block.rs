//! A block that keeps its size needs no bounds.
use shapewise::prelude::*;

#[derive(Module)]
struct Block<const C: usize> {
    conv: Conv2d<C, C, 3, 1, 1>,
    dilated: NoBias<Conv2d<C, C, 3, 1, 2, 2>>,
    bn: BatchNorm2d<C>,
}

impl<B: Dim, const C: usize, H: Dim, W: Dim> Forward<Tensor<s![B, { C }, H, W]>> for Block<C> {
    type Output = Tensor<s![B, { C }, H, W]>;

    fn forward(&self, x: Tensor<s![B, { C }, H, W]>) -> Self::Output {
        (self.bn.forward(self.dilated.forward(self.conv.forward(x.clone()))) + x).relu()
    }
}

fn main() {
    let blocks = <(Block<4>, Block<4>)>::init(&mut StdRng::seed_from_u64(0));
    let _: Tensor<s![2, 4, 7, 9]> = blocks.forward(Tensor::zeros());
    let any: Tensor<s![Dyn, 4, Dyn, 9]> = Tensor::zeros_shaped((Dyn(2), Const, Dyn(5), Const));
    assert_eq!(blocks.forward(any).sizes(), [2, 4, 5, 9]);
}
