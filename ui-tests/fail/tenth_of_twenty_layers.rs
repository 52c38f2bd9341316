// The first line of the error must state: 12 16
use shapewise::prelude::*;

#[derive(Module, Sequential)]
#[input(s![Dyn, 3, 32, 32])]
struct Deep {
    layer1: Conv2d<3, 8, 3, 1, 1>,
    layer2: BatchNorm2d<8>,
    layer3: Relu,
    layer4: Conv2d<8, 8, 3, 1, 1>,
    layer5: Relu,
    layer6: MaxPool2d<2>,
    layer7: Conv2d<8, 16, 3, 1, 1>,
    layer8: BatchNorm2d<16>,
    layer9: Relu,
    layer10: Conv2d<12, 16, 3, 1, 1>,
    layer11: Relu,
    layer12: MaxPool2d<2>,
    layer13: Conv2d<16, 32, 3>,
    layer14: BatchNorm2d<32>,
    layer15: Relu,
    layer16: Flatten,
    layer17: Linear<1152, 64>,
    layer18: Relu,
    layer19: Dropout,
    layer20: Linear<64, 10>,
}

fn main() {}
