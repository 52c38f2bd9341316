use shapewise::prelude::*;

fn halve<L: Shrink<2>>(x: Tensor<s![4, L]>) -> usize {
    MaxPool1d::<2>::default().forward(x).len()
}

fn main() {
    halve(Tensor::<s![4, 9]>::zeros());
}
