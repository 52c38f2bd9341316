use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![3]>::zeros();
    let _ = broadcast!(x, s![2, 3]);
}
