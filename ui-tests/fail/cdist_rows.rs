// The first line of the error must state: 4 5
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.cdist(&Tensor::<s![2, 7, 5]>::zeros(), 2.0);
}
