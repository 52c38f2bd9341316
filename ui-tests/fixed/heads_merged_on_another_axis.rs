use shapewise::prelude::*;

dims!(Batch, Time);

fn attend<const D: usize, const H: usize>(x: Tensor<s![Batch, Time, {D}]>) {
    let heads = x.split_heads::<H>();
    let _ = heads.merge_heads();
}

fn main() {
    attend::<64, 4>(Tensor::ones_shaped((Batch(2), Time(16), Const)));
}
