// The first line of the error must state: D
use shapewise::prelude::*;

dims!(Batch, Time);

fn attend<const D: usize, const H: usize>(x: Tensor<s![Batch, Time, {D}]>) {
    let head = x.split_heads::<H>().select::<1>(0);
    let _ = &head + x;
}

fn main() {
    attend::<64, 4>(Tensor::ones_shaped((Batch(2), Time(16), Const)));
}
