use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![4, 5]>::zeros();
    let _ = x.softmax::<-2>();
}
