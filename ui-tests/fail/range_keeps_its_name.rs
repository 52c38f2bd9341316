// The first line of the error must state: `Time` `Batch`
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 8]>::ones_shaped((Batch(2), Time(2), Const));
    let _ = x.at((..-1, 1..)).transpose::<0, 1>() + x.at((1.., ..-1));
}
