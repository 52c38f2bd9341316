use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = MaxPool2d::<3, 2, 1>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 8, 28, 28]>::zeros());
}
