// The first line of the error must state: `Time` `Batch`
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let _ = x.sum_axis::<-1>().broadcast_add(&x.sum_axes::<axes![Time, -1]>());
}
