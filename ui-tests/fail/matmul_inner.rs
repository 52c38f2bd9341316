// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![2, 3]>::zeros();
    let b = Tensor::<s![4, 5]>::zeros();
    let _ = a.matmul(&b);
}
