use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![2, 3]>::zeros();
    let _ = a.matmul(&Tensor::<s![3]>::zeros());
}
