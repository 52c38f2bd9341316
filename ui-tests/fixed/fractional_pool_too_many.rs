use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = FractionalMaxPool2d::<3, 8>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 3, 10, 20]>::zeros());
}
