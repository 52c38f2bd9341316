use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.sum_axes::<axes![0, 2]>();
}
