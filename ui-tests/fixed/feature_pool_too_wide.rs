use shapewise::prelude::*;

fn main() {
    let layer = FeatureLpPool::<3>::default();
    let _ = layer.forward(Tensor::<s![8, 3, 32, 32]>::zeros());
}
