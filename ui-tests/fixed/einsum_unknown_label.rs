use shapewise::prelude::*;

fn main() {
    let a = Tensor::<s![2, 3]>::ones();
    let _ = einsum!("ij->ji", a);
}
