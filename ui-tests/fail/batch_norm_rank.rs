// The first line of the error must state: 4 2
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = BatchNorm2d::<16>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![8, 16]>::zeros());
}
