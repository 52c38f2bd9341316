// The first line of the error must state: 5 4
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = Conv2d::<16, 8, 5>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 16, 4, 4]>::zeros());
}
