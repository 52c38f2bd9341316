use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![4, 8, 8]>::zeros();
    let again = <(MaxPool2d<2>, Upsample2d<2>)>::default().forward(x.clone());
    let _ = (&x, &again).concat::<0>();
}
