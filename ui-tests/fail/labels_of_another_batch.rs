// The first line of the error must state: 64 32
use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![64, 10]>::zeros();
    let b = Tensor::<s![32], i64>::zeros();
    let _ = cross_entropy(&a, &b);
}
