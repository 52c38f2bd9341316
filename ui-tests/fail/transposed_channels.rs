// The first line of the error must state: 8 16
use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = ConvTranspose2d::<8, 4, 2, 2>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 16, 7, 7]>::zeros());
}
