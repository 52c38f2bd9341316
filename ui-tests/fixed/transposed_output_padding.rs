use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = ConvTranspose1d::<4, 4, 3, 2, 1, 1>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 4, 50]>::zeros());
}
