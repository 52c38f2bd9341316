// The first line of the error must state: 2
use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![64, 10]>::zeros();
    let b = Tensor::<s![64, 10], i64>::zeros();
    let _ = cross_entropy(&a, &b);
}
