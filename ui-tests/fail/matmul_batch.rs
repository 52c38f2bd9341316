// The first line of the error must state: 8 4
use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![8, 2, 3]>::zeros();
    let b = Tensor::<s![4, 3, 5]>::zeros();
    let _ = a.matmul(&b);
}
