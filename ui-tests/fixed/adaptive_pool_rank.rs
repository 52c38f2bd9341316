use shapewise::prelude::*;

fn main() {
    let x = Tensor::<s![8, 512, 7, 7]>::zeros();
    let _ = AdaptiveAvgPool2d::<1>::default().forward(x);
}
