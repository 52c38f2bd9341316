use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = ConvTranspose2d::<4, 4, 2, 2, 0>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![4, 1, 9]>::zeros());
}
