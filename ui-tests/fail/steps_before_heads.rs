// The first line of the error must state: Time 2 4
use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 8]>::ones_shaped((Batch(2), Time(2), Const));
    let q = rearrange!(x, "b t (h d) -> b t h d", h = 2);
    let _ = q.attention(&q, &q, &AttentionMask::causal(), None);
}
