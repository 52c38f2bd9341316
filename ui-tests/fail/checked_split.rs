// The first line of the error must state: 4 80 85
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![7, 85]>::zeros();
    let _ = split!(x, -1, s![4, 80]);
}
