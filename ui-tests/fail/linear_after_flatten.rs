// The first line of the error must state: 256 400
use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 28, 28])]
struct LeNet {
    conv1: Conv2d<1, 6, 5, 1, 2>,
    relu1: Relu,
    pool1: MaxPool2d<2>,
    conv2: Conv2d<6, 16, 5>,
    relu2: Relu,
    pool2: MaxPool2d<2>,
    flatten: Flatten,
    fc: Linear<256, 10>,
}

fn main() {}
