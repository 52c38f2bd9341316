// The first line of the error must state: 64 5
use shapewise::prelude::*;

fn heads<const D: usize, const H: usize>(x: Tensor<s![{ D }]>) -> Tensor<s![{ H }, { D } / { H }]> {
    x.reshape()
}

fn main() {
    let _ = heads::<64, 5>(Tensor::zeros());
}
