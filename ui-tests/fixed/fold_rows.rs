use shapewise::prelude::*;

fn main() {
    let columns = Tensor::<s![1, 12, 16]>::zeros();
    let _ = Fold::<s![8, 8], [Window<2, 2>; 2]>::default().forward(columns);
}
