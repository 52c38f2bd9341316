use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![3, 4]>::zeros();
    let _ = reshape!(x, s![6, 2]);
}
