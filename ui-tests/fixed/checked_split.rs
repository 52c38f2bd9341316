use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![7, 84]>::zeros();
    let _ = split!(x, -1, s![4, 80]);
}
