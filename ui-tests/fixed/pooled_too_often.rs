use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 8, 8])]
struct Shrink {
    pool1: MaxPool2d<2>,
    pool2: MaxPool2d<2>,
    pool3: MaxPool2d<2>,
    flatten: Flatten,
    fc: Linear<1, 10>,
}

fn main() {}
