use shapewise::prelude::*;

dims!(Batch, Time);

fn main() {
    let x = Tensor::<s![Batch, Time, 64]>::ones_shaped((Batch(4), Time(4), Const));
    let _ = broadcast!(x.mean_axes_keep::<axes![-1]>().select::<0>(0), x.shape());
}
