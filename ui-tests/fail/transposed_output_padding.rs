// The first line of the error must state: 2 1
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = ConvTranspose1d::<4, 4, 3, 2, 1, 2>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 4, 50]>::zeros());
}
