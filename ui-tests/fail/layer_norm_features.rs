// The first line of the error must state: 12 10
use shapewise::prelude::*;

fn main() {
    let norm = LayerNorm::<12>::init(&mut StdRng::seed_from_u64(0));
    let _ = norm.forward(Tensor::<s![2, 7, 10]>::zeros());
}
