// The first line of the error must state: equal
use shapewise::prelude::*;

dims!(Batch, Time);

fn attend<const D: usize, const H: usize>(x: Tensor<s![Batch, Time, {D}]>) {
    let twice = repeat!(x, "b t d -> b t (2 d)");
    let other = repeat!(x, "b t d -> b t (d 2)");
    let _ = twice + other;
}

fn main() {
    attend::<64, 4>(Tensor::ones_shaped((Batch(2), Time(16), Const)));
}
