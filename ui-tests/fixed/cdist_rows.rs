use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.cdist(&Tensor::<s![2, 7, 4]>::zeros(), 2.0);
}
