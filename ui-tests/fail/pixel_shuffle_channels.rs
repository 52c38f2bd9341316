// The first line of the error must state: 9 12
use shapewise::prelude::*;

fn main() {
    let layer = PixelShuffle::<3>;
    let _ = layer.forward(Tensor::<s![1, 12, 8, 8]>::zeros());
}
