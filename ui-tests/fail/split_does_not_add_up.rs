// The first line of the error must state: 4
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![2, 3, 4]>::zeros();
    let _ = x.split::<-1>((Const::<1>, Const::<2>));
}
