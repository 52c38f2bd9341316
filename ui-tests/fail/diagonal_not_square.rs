// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let _ = Tensor::<s![3, 4]>::zeros().diagonal();
}
