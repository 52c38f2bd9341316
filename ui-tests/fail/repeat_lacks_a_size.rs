// The first line of the error must state: `n`
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let _ = repeat!(x, "b t d -> b n t d");
}
