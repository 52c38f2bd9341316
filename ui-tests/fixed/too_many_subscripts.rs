use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3]>::ones();
    let _ = x.at((0, ..));
}
