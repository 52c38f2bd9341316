// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let (a, b) = (Tensor::<s![2, 3]>::ones(), Tensor::<s![4, 3]>::ones());
    let _ = einsum!("ij,jk->ik", a, b);
}
