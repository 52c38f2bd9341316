// The first line of the error must state: 7 6
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![4, 8, 7]>::zeros();
    let again = <(MaxPool2d<2>, Upsample2d<2>)>::default().forward(x.clone());
    let _ = (&x, &again).concat::<0>();
}
