// The first line of the error must state: 4 1
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![4, 1]>::zeros();
    let _ = x.squeeze::<0>();
}
