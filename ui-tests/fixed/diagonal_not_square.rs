use shapewise::prelude::*;

fn main() {
    let _ = Tensor::<s![3, 3]>::zeros().diagonal();
}
