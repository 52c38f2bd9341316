use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = Conv2d::<1, 8, 3>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 28, 28]>::zeros());
}
