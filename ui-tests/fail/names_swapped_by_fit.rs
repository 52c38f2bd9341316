// The first line of the error must state: Batch Time
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 8]>::ones_shaped((Batch(2), Time(2), Const));
    let _: Tensor<s![Time, Batch, 8]> = x.fit();
}
