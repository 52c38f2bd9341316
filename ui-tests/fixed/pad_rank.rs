use shapewise::prelude::*;

fn main() {
    let layer = Pad2d::<1>::default();
    let _ = layer.forward(Tensor::<s![28, 28]>::zeros());
}
