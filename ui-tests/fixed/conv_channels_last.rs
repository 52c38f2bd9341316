use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = Conv2d::<3, 16, 3>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![8, 3, 32, 32]>::zeros());
}
