use shapewise::prelude::*;

fn main() {
    let weight = Tensor::<s![8, 2, 3]>::zeros();
    let _ = Tensor::<s![1, 4, 20]>::zeros().conv(&weight, None, [Window::<3>], Const::<2>);
}
