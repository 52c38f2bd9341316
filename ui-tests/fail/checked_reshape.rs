// The first line of the error must state: 12 10
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![3, 4]>::zeros();
    let _ = reshape!(x, s![5, 2]);
}
