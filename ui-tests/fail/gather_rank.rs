use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.gather::<1>(&Tensor::<s![2, 5], i64>::zeros());
}
