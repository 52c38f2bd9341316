// The first line of the error must state: 3 2
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3]>::ones();
    let _ = x.at((0, .., 1));
}
