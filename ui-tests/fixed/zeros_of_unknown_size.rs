use shapewise::prelude::*;

fn main() {
    let _: Tensor<s![Dyn, 3]> = Tensor::zeros_shaped((Dyn(5), Const));
}
