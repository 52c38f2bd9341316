// The first line of the error must state: 32 16
use shapewise::prelude::*;

fn main() {
    let gru = Gru::<3, 16>::init(&mut StdRng::seed_from_u64(0));
    let state = Tensor::<s![1, 2, 32]>::zeros();
    let _ = gru.forward((Tensor::<s![2, 7, 3]>::zeros(), state));
}
