//! ResNet-18, with the parameter names of torchvision and timm.

use shapewise::prelude::*;

#[derive(Module, Sequential)]
pub struct Path<First, Second, const C: usize> {
    conv1: First,
    bn1: BatchNorm2d<C>,
    relu: Relu,
    conv2: Second,
    bn2: BatchNorm2d<C>,
}

#[derive(Module)]
pub struct Block<P, Shortcut = Identity> {
    #[module(flatten)]
    path: P,
    downsample: Shortcut,
}

impl<X: Clone, S: Shape, P, Shortcut> Forward<X> for Block<P, Shortcut>
where
    P: Forward<X, Output = Tensor<S>>,
    Shortcut: Forward<X, Output = Tensor<S>>,
{
    type Output = Tensor<S>;

    fn forward(&self, x: X) -> Tensor<S> {
        (self.path.forward(x.clone()) + self.downsample.forward(x)).relu()
    }
}

type Conv3<const I: usize, const O: usize, const S: usize> = NoBias<Conv2d<I, O, 3, S, 1>>;
type Keep<const C: usize> = Block<Path<Conv3<C, C, 1>, Conv3<C, C, 1>, C>>;
type Halve<const I: usize, const O: usize> =
    Block<Path<Conv3<I, O, 2>, Conv3<O, O, 1>, O>, (NoBias<Conv2d<I, O, 1, 2>>, BatchNorm2d<O>)>;

#[derive(Module, Sequential)]
pub struct ResNet18<const CLASSES: usize = 1000> {
    conv1: NoBias<Conv2d<3, 64, 7, 2, 3>>,
    bn1: BatchNorm2d<64>,
    relu: Relu,
    maxpool: MaxPool2d<3, 2, 1>,
    layer1: (Keep<64>, Keep<64>),
    layer2: (Halve<64, 128>, Keep<128>),
    layer3: (Halve<128, 256>, Keep<256>),
    layer4: (Halve<256, 512>, Keep<512>),
    pool: GlobalAvgPool2d,
    fc: Linear<512, CLASSES>,
}

/// From colours of 0 to 1 to the numbers that the model was trained on.
pub fn normalized<B: Dim, H: Dim, W: Dim>(
    images: Tensor<s![B, 3, H, W]>,
) -> Tensor<s![B, 3, H, W]> {
    let [mean, deviation] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
        .map(|colours| Tensor::from(colours).reshape::<s![3, 1, 1]>().broadcast_to(images.shape()));
    (images - mean) / deviation
}
