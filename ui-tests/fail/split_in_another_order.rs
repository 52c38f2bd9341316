// The first line of the error must state: `Time` `Batch`
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 8]>::ones_shaped((Batch(2), Time(2), Const));
    let rows = rearrange!(x, "b t c -> (b t) c");
    let _ = rearrange!(rows, "(t b) c -> b t c", b = Batch(2));
}
