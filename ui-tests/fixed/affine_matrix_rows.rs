use shapewise::prelude::*;

fn main() {
    let matrices = Tensor::<s![4, 2, 3]>::zeros();
    let _ = matrices.affine_grid((Const::<28>, Const::<28>), false);
}
