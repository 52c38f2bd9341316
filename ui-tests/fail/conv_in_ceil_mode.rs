use shapewise::prelude::*;

fn main() {
    let mut rng = StdRng::seed_from_u64(0);
    let layer = Conv::<1, 4, [CeilWindow<3, 2>; 2]>::init(&mut rng);
    let _ = layer.forward(Tensor::<s![1, 28, 28]>::zeros());
}
