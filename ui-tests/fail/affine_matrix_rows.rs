// The first line of the error must state: 3 2
use shapewise::prelude::*;

fn main() {
    let matrices = Tensor::<s![4, 3, 3]>::zeros();
    let _ = matrices.affine_grid((Const::<28>, Const::<28>), false);
}
