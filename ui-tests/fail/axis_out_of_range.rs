// The first line of the error must state: 2
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![4, 5]>::zeros();
    let _ = x.sum_axis::<2>();
}
