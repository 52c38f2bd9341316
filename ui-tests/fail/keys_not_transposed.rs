// The first line of the error must state: `Time`
use shapewise::prelude::*;

dims!(Batch, Time);

fn attend<const D: usize, const H: usize>(x: Tensor<s![Batch, Time, {D}]>) {
    let (q, k) = (x.split_heads::<H>(), x.split_heads::<H>());
    let _ = q.matmul(&k);
}

fn main() {
    attend::<64, 4>(Tensor::ones_shaped((Batch(2), Time(16), Const)));
}
