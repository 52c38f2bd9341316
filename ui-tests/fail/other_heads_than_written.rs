// The first line of the error must state: H
use shapewise::prelude::*;

fn heads<const KV: usize, const H: usize, const W: usize>(x: Tensor<s![5, {KV} * {W}]>) -> usize {
    x.split_heads::<H>().len()
}

fn main() {
    let _ = heads::<2, 4, 8>(Tensor::ones());
}
