use shapewise::prelude::*;

fn main() {
    let layer = MultiheadAttention::<64, 4>::init(&mut StdRng::seed_from_u64(0));
    let _ = layer.forward(Tensor::<s![2, 7, 64]>::zeros());
}
