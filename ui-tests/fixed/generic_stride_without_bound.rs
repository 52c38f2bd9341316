use shapewise::prelude::*;

fn halve<H: Stride<2>>(conv: &Conv2d<4, 4, 3, 2, 1>, x: Tensor<s![4, H, 8]>) {
    let _ = conv.forward(x);
}

fn main() {
    halve(&Init::init(&mut StdRng::seed_from_u64(0)), Tensor::<s![4, 8, 8]>::zeros());
}
