// The first line of the error must state: 4 2
use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![8, 512]>::zeros();
    let _ = AdaptiveAvgPool2d::<1>::default().forward(x);
}
