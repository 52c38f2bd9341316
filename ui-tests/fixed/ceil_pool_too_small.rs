use shapewise::prelude::*;

fn main() {
    let layer = Ceil::<AvgPool3d<3, 2>>::default();
    let _ = layer.forward(Tensor::<s![1, 3, 2, 16, 16]>::zeros());
}
