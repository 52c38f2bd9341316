// The first line of the error must state: 16 14
use shapewise::prelude::*;

fn main() {
    let windows = [Window::<16, 16>; 2];
    let _ = Tensor::<s![1, 3, 14, 28]>::zeros().unfold(windows);
}
