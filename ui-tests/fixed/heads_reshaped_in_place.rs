use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let heads = x.split_heads::<4>();
    let _ = reshape!(heads.transpose::<1, 2>(), s![Batch, Time, 64]);
}
