// The first line of the error must state: 3 4
use shapewise::prelude::*;

fn main() {
    let layer = GlobalMaxPool1d::default();
    let _ = layer.forward(Tensor::<s![8, 64, 7, 7]>::zeros());
}
