use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 1, 3]>::zeros();
    let _ = x.broadcast_add(&Tensor::<s![5, 3]>::zeros());
}
