// The first line of the error must state: 2 3
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = MaxPool2d::<3, 2, 2>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 8, 28, 28]>::zeros());
}
