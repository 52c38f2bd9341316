use shapewise::prelude::*;

fn main() {
    let layer = GlobalMaxPool2d::default();
    let _ = layer.forward(Tensor::<s![8, 64, 7, 7]>::zeros());
}
