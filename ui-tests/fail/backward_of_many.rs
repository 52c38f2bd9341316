// The first line of the error must state: 8
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![8]>::zeros();
    let _ = x.tracked().backward();
}
