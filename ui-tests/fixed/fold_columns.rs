use shapewise::prelude::*;

fn main() {
    let columns = Tensor::<s![1, 12, 49]>::zeros();
    let _ = columns.fold((Const::<8>, Const::<8>), [Window::<2>; 2]);
}
