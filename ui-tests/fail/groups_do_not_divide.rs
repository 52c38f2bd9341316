// The first line of the error must state: 6 4
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = Conv2d::<8, 6, 3, 1, 1, 1, 4>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 8, 28, 28]>::zeros());
}
