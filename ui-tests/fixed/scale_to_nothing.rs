use shapewise::prelude::*;

fn main() {
    let layer = Upsample::<[Scale<1, 4>; 2]>::default();
    let _ = layer.forward(Tensor::<s![1, 3, 7, 32]>::zeros());
}
