// The first line of the error must state: `k`
use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![2, 3]>::ones();
    let _ = einsum!("ij->ik", a);
}
