// The first line of the error must state: 2 4
use shapewise::prelude::*;

fn main() {
    let lstm = Lstm::<3, 16, 2, 2>::init(&mut StdRng::seed_from_u64(0));
    let memory = Tensor::<s![2, 5, 16]>::zeros();
    let state = (Tensor::<s![4, 5, 16]>::zeros(), memory);
    let _ = lstm.forward((Tensor::<s![5, 7, 3]>::zeros(), state));
}
