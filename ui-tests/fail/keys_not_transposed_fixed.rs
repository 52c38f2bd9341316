// The first line of the error must state: `Time` 16
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let (q, k) = (x.split_heads::<4>(), x.split_heads::<4>());
    let _ = q.matmul(&k);
}
