use shapewise::prelude::*;

fn main() {
    let layer = PixelShuffle::<2>;
    let _ = layer.forward(Tensor::<s![1, 12, 8, 8]>::zeros());
}
