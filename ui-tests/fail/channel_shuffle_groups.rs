// The first line of the error must state: 58 4
use shapewise::prelude::*;

fn main() {
    let layer = ChannelShuffle::<4>;
    let _ = layer.forward(Tensor::<s![1, 58, 28, 28]>::zeros());
}
