use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![4, 1]>::zeros();
    let _ = x.squeeze::<1>();
}
