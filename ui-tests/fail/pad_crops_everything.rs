// The first line of the error must state: -3 -2 5
use shapewise::prelude::*;

fn main() {
    let layer = Pad1d::<-3, -2>::default();
    let _ = layer.forward(Tensor::<s![2, 5]>::zeros());
}
