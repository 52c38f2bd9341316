// The first line of the error must state: 3 2
use shapewise::prelude::*;

fn main() {
    let layer = Pad3d::<1>::default();
    let _ = layer.forward(Tensor::<s![28, 28]>::zeros());
}
