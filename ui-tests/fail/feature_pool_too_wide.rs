// The first line of the error must state: 4 3
use shapewise::prelude::*;

fn main() {
    let layer = FeatureLpPool::<4>::default();
    let _ = layer.forward(Tensor::<s![8, 3, 32, 32]>::zeros());
}
