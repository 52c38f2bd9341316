// The first line of the error must state: 49 36
use shapewise::prelude::*;

fn main() {
    let columns = Tensor::<s![1, 12, 36]>::zeros();
    let _ = columns.fold((Const::<8>, Const::<8>), [Window::<2>; 2]);
}
