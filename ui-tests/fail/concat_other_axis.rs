// The first line of the error must state: 2 4
use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![2, 3]>::zeros();
    let b = Tensor::<s![4, 3]>::zeros();
    let _ = (&a, &b).concat::<1>();
}
