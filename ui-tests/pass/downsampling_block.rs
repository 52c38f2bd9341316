//! A 3×3 path and a 1×1 shortcut of the same stride have one type, with one bound per axis.
use shapewise::prelude::*;

#[derive(Module)]
struct Down<const I: usize, const O: usize, const S: usize> {
    conv1: NoBias<Conv2d<I, O, 3, S, 1>>,
    bn: BatchNorm2d<O>,
    conv2: Conv2d<O, O, 3, 1, 1>,
    shortcut: (Conv2d<I, O, 1, S>, BatchNorm2d<O>),
}

impl<B: Dim, H: Stride<S>, W: Stride<S>, const I: usize, const O: usize, const S: usize>
    Forward<Tensor<s![B, { I }, H, W]>> for Down<I, O, S>
{
    type Output = Tensor<s![B, { O }, Strided<H, S>, Strided<W, S>]>;

    fn forward(&self, x: Tensor<s![B, { I }, H, W]>) -> Self::Output {
        let path = self.conv2.forward(self.bn.forward(self.conv1.forward(x.clone())).relu());
        (path + self.shortcut.forward(x)).relu()
    }
}

/// So have a kernel of 4 with padding 1 and a pool of 2.
#[derive(Module)]
struct Halve<const C: usize> {
    conv: Conv2d<C, C, 4, 2, 1>,
    pool: AvgPool2d<2>,
}

impl<B: Dim, H: Shrink<2>, W: Shrink<2>, const C: usize> Forward<Tensor<s![B, { C }, H, W]>>
    for Halve<C>
{
    type Output = Tensor<s![B, { C }, Shrunk<H, 2>, Shrunk<W, 2>]>;

    fn forward(&self, x: Tensor<s![B, { C }, H, W]>) -> Self::Output {
        self.conv.forward(x.clone()) + self.pool.forward(x)
    }
}

fn quarter<H: Shrink<2, Out: Shrink<2>>>(block: &Halve<8>, x: Tensor<s![2, 8, H, 4]>) -> usize {
    block.forward(block.forward(x)).size::<2>()
}

type Overlapping = Window<3, 2>;

fn pool<H: Slide<Overlapping>, W: Slide<Overlapping>>(
    x: Tensor<s![8, H, W]>,
) -> Tensor<s![8, Slid<H, Overlapping>, Slid<W, Overlapping>]> {
    MaxPool2d::<3, 2>::default().forward(x)
}

fn main() {
    let blocks =
        <(Down<3, 4, 2>, Down<4, 4, 1>, Down<4, 8, 3>)>::init(&mut StdRng::seed_from_u64(0));
    let y: Tensor<s![2, 8, 3, 6]> = blocks.forward(Tensor::<s![2, 3, 15, 32]>::zeros());
    let _: Tensor<s![8, 1, 2]> = pool(y.select::<0>(0));
    let halve = Halve::init(&mut StdRng::seed_from_u64(0));
    let _: Tensor<s![2, 8, 1, 3]> = halve.forward(y.clone());
    assert_eq!(quarter(&halve, Tensor::<s![2, 8, 11, 4]>::zeros()), 2);
    let any: Tensor<s![2, 3, Dyn, Dyn]> = Tensor::<s![2, 3, 15, 32]>::zeros().fit();
    assert_eq!(blocks.forward(any).sizes(), y.sizes());
}
