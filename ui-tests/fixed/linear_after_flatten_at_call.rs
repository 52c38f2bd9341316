use shapewise::prelude::*;

#[derive(Module, Sequential)]
struct LeNet {
    conv1: Conv2d<1, 6, 5, 1, 2>,
    relu1: Relu,
    pool1: MaxPool2d<2>,
    conv2: Conv2d<6, 16, 5>,
    relu2: Relu,
    pool2: MaxPool2d<2>,
    flatten: Flatten,
    fc: Linear<400, 10>,
}

fn main() {
    let model = LeNet::init(&mut StdRng::seed_from_u64(0));
    let _ = model.forward(Tensor::<s![64, 1, 28, 28]>::zeros());
}
