use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![1, 3, 16, 14]>::zeros();
    let _ = x.pixel_unshuffle::<2>();
}
