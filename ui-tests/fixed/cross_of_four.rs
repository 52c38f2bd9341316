use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.cross::<1>(&x);
}
