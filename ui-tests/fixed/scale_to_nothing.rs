use shapewise::prelude::*;

fn main() {
    let layer = Upsample2d::<1, 4>::default();
    let _ = layer.forward(Tensor::<s![1, 3, 7, 32]>::zeros());
}
