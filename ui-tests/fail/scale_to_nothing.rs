// The first line of the error must state: 1 8 7
use shapewise::prelude::*;

fn main() {
    let layer = Upsample::<[Scale<1, 8>; 2]>::default();
    let _ = layer.forward(Tensor::<s![1, 3, 7, 32]>::zeros());
}
