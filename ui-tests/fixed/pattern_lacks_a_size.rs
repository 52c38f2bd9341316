use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let _ = rearrange!(x, "b t (h d) -> b h t d", h = 4);
}
