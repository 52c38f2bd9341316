// The first line of the error must state: heads -3
use shapewise::prelude::*;

dims!(Batch, Time);

fn attend<const D: usize, const H: usize>(x: Tensor<s![Batch, Time, {D}]>) {
    let heads = x.split_heads::<H>();
    let _ = heads.transpose::<1, 2>().merge_heads();
}

fn main() {
    attend::<64, 4>(Tensor::ones_shaped((Batch(2), Time(16), Const)));
}
