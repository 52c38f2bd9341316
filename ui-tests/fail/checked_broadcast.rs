// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![3]>::zeros();
    let _ = broadcast!(x, s![2, 4]);
}
