// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.tensordot::<axes![1], axes![2]>(&x);
}
