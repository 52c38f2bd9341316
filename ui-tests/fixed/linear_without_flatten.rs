use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = Linear::<784, 10>::init(&mut rng);
    let images = Tensor::<s![8, 1, 28, 28]>::zeros();
    let _ = layer.forward(images.flatten_from::<1>());
}
