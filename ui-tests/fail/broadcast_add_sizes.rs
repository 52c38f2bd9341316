// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 1, 3]>::zeros();
    let _ = x.broadcast_add(&Tensor::<s![5, 4]>::zeros());
}
