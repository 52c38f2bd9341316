// The first line of the error must state: `Batch` `Time`
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let _ = einsum!("bqd,kbd->bqk", x, x);
}
