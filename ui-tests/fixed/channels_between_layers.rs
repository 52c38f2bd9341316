use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 3, Dyn, Dyn])]
struct Features {
    conv1: Conv2d<3, 32, 3>,
    relu: Relu,
    conv2: Conv2d<32, 64, 3>,
    norm: BatchNorm2d<64>,
}

fn main() {}
