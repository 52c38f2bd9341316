use shapewise::prelude::*;

fn main() {
    let layer = ChannelShuffle::<2>;
    let _ = layer.forward(Tensor::<s![1, 58, 28, 28]>::zeros());
}
