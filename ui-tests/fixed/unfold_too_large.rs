use shapewise::prelude::*;

fn main() {
    let windows = [Window::<7, 7>; 2];
    let _ = Tensor::<s![1, 3, 14, 28]>::zeros().unfold(windows);
}
