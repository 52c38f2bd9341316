// The first line of the error must state: 2 15
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![1, 3, 16, 15]>::zeros();
    let _ = x.pixel_unshuffle::<2>();
}
