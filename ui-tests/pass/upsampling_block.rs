//! One bound serves every layer that doubles a generic size, and padding that keeps it needs none.
use shapewise::prelude::*;

#[derive(Module)]
struct Up<const I: usize, const O: usize> {
    learnt: ConvTranspose2d<I, O, 4, 2, 1>,
    shortcut: (Same<Conv2d<I, O, 2>>, Pad2d<1, -1>, Upsample2d<2>),
}

type Twice<D> = Resized<D, Scale<2>>;

impl<B: Dim, H: Resize<Scale<2>>, W: Resize<Scale<2>>, const I: usize, const O: usize>
    Forward<Tensor<s![B, { I }, H, W]>> for Up<I, O>
{
    type Output = Tensor<s![B, { O }, Twice<H>, Twice<W>]>;

    fn forward(&self, x: Tensor<s![B, { I }, H, W]>) -> Self::Output {
        self.learnt.forward(x.clone()) + self.shortcut.forward(x)
    }
}

/// Resizing to another tensor's sizes needs no bound, so a U-Net level can take any image.
fn context<const C: usize, H: Dim, W: Dim>(x: Tensor<s![{ C }, H, W]>) -> Tensor<s![{ C }, H, W]> {
    let (_, height, width) = x.shape();
    x.adaptive_avg_pool([Const::<3>; 2]).interpolate((height, width), Interpolation::LINEAR) + x
}

fn main() {
    let up = Up::<4, 2>::init(&mut StdRng::seed_from_u64(0));
    let y: Tensor<s![1, 2, 10, 14]> = up.forward(Tensor::<s![1, 4, 5, 7]>::zeros());
    let _ = context(y.select::<0>(0));
}
