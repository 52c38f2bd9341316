// The first line of the error must state: broadcast
use shapewise::prelude::*;

fn shift<const D: usize, const F: usize>(x: Tensor<s![4, {D}]>) {
    let _ = x.broadcast_add(&Tensor::<s![{F}]>::ones());
}

fn main() {
    shift::<2, 3>(Tensor::ones());
}
