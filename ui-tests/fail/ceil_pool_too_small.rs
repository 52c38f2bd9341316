// The first line of the error must state: 5 2
use shapewise::prelude::*;

fn main() {
    let layer = Ceil::<AvgPool3d<5, 2>>::default();
    let _ = layer.forward(Tensor::<s![1, 3, 2, 16, 16]>::zeros());
}
