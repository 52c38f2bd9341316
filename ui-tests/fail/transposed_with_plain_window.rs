use shapewise::prelude::*;

fn main() {
    let (x, weight) = (Tensor::<s![4, 10]>::zeros(), Tensor::<s![4, 3, 2]>::zeros());
    let _ = x.conv_transpose(&weight, None, [Window::<2, 2>], Const::<1>);
}
