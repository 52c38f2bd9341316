use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![8]>::zeros();
    let _ = x.tracked().sum().backward();
}
