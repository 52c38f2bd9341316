use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![3, 4]>::zeros();
    let _ = x.reshape::<s![6, 2]>();
}
