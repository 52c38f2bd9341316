// The first line of the error must state: 9 8
use shapewise::prelude::*;

fn main() {
    let layer = MultiheadAttention::<8, 2>::init(&mut StdRng::seed_from_u64(0));
    let (x, keys) = (Tensor::<s![2, 5, 8]>::zeros(), Tensor::<s![2, 9, 8]>::zeros());
    let values = Tensor::<s![2, 8, 8]>::zeros();
    let _ = layer.attend(&x, &keys, &values, &AttentionMask::default());
}
