// The first line of the error must state: 2 3
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2]>::zeros();
    let _ = x.broadcast::<s![2, 3]>();
}
