use shapewise::prelude::*;

fn main() {
    let layer = Pad1d::<-3, -1>::default();
    let _ = layer.forward(Tensor::<s![2, 5]>::zeros());
}
