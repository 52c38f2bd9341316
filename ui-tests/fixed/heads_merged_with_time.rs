use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let (heads, out) = (x.split_heads::<4>(), Linear::<64, 64>::init(&mut StdRng::seed_from_u64(0)));
    let _ = out.forward(rearrange!(heads, "b h t d -> b t (h d)"));
}
