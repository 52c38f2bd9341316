use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![3]>::zeros();
    let _ = x.broadcast::<s![2, 3]>();
}
