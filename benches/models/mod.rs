//! The models of the benchmark workloads, with the parameter names of `benches/peers/workloads.py`.

use shapewise::prelude::*;

pub type MlpTiny = (Linear<16, 32>, Relu, Linear<32, 32>, Relu, Linear<32, 4>);

pub type Mlp = (Linear<784, 256>, Relu, Linear<256, 10>);

#[rustfmt::skip]
pub type LeNet5 = (
    Conv2d<1, 6, 5, 1, 2>, Relu, MaxPool2d<2>,
    Conv2d<6, 16, 5>, Relu, MaxPool2d<2>, Flatten,
    Linear<400, 120>, Relu, Linear<120, 84>, Relu, Linear<84, 10>,
);

/// The mean of each channel.
#[derive(Module)]
pub struct GlobalMean;

impl<B: Dim, C: Dim, H: Dim, W: Dim> Forward<Tensor<s![B, C, H, W]>> for GlobalMean {
    type Output = Tensor<s![B, C]>;

    fn forward(&self, x: Tensor<s![B, C, H, W]>) -> Self::Output {
        let (batch, channels, ..) = x.shape();
        x.reshape_to((batch, channels, Dyn(x.sizes()[2] * x.sizes()[3]))).mean_axis::<2>()
    }
}

type Unit<C> = (C, BatchNorm2d<64>, Relu);
type Separable = (Unit<Conv2d<64, 64, 3, 1, 1, 1, 64>>, Unit<Conv2d<64, 64, 1>>);

/// MLPerf Tiny's keyword spotting.
#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 49, 10])]
pub struct DsCnn {
    stem: Unit<Conv<1, 64, (Window<10, 2, 5>, Window<4, 2, 1>)>>,
    blocks: (Separable, Separable, Separable, Separable),
    pool: GlobalMean,
    fc: Linear<64, 12>,
}

#[derive(Module)]
pub struct Identity;

impl<X> Forward<X> for Identity {
    type Output = X;

    fn forward(&self, x: X) -> X {
        x
    }
}

#[derive(Module, Sequential)]
pub struct Path<First, Second, const C: usize> {
    conv1: First,
    bn1: BatchNorm2d<C>,
    relu: Relu,
    conv2: Second,
    bn2: BatchNorm2d<C>,
}

#[derive(Module)]
pub struct Residual<P, Shortcut> {
    #[module(flatten)]
    path: P,
    downsample: Shortcut,
}

impl<X: Clone, S: Shape, P, Shortcut> Forward<X> for Residual<P, Shortcut>
where
    P: Forward<X, Output = Tensor<S>>,
    Shortcut: Forward<X, Output = Tensor<S>>,
{
    type Output = Tensor<S>;

    fn forward(&self, x: X) -> Tensor<S> {
        (self.path.forward(x.clone()) + self.downsample.forward(x)).relu()
    }
}

type TinyPath<const I: usize, const O: usize, const S: usize> =
    Path<Conv2d<I, O, 3, S, 1>, Conv2d<O, O, 3, 1, 1>, O>;
type TinyDown<const I: usize, const O: usize> = Residual<TinyPath<I, O, 2>, (Conv2d<I, O, 1, 2>,)>;

/// MLPerf Tiny's image classification, with symmetric padding.
#[derive(Module, Sequential)]
#[input(s![Dyn, 3, 32, 32])]
pub struct ResNet8 {
    conv1: Conv2d<3, 16, 3, 1, 1>,
    bn1: BatchNorm2d<16>,
    relu: Relu,
    layer1: Residual<TinyPath<16, 16, 1>, Identity>,
    layer2: TinyDown<16, 32>,
    layer3: TinyDown<32, 64>,
    pool: GlobalMean,
    fc: Linear<64, 10>,
}

type Conv3<const I: usize, const O: usize, const S: usize> = NoBias<Conv2d<I, O, 3, S, 1>>;
type Same<const C: usize> = Residual<Path<Conv3<C, C, 1>, Conv3<C, C, 1>, C>, Identity>;
type Down<const I: usize, const O: usize> =
    Residual<Path<Conv3<I, O, 2>, Conv3<O, O, 1>, O>, (NoBias<Conv2d<I, O, 1, 2>>, BatchNorm2d<O>)>;

/// The layout and parameter names of torchvision's `resnet18`.
#[derive(Module, Sequential)]
#[input(s![Dyn, 3, 224, 224])]
pub struct ResNet18 {
    conv1: NoBias<Conv2d<3, 64, 7, 2, 3>>,
    bn1: BatchNorm2d<64>,
    relu: Relu,
    maxpool: MaxPool2d<3, 2, 1>,
    layer1: (Same<64>, Same<64>),
    layer2: (Down<64, 128>, Same<128>),
    layer3: (Down<128, 256>, Same<256>),
    layer4: (Down<256, 512>, Same<512>),
    pool: GlobalMean,
    fc: Linear<512, 1000>,
}

#[derive(Module)]
pub struct MatMul<const N: usize> {
    #[module(init = Param::new(Tensor::zeros()))]
    weight: Param<s![{ N }, { N }]>,
}

impl<B: Dim, const N: usize> Forward<Tensor<s![B, { N }]>> for MatMul<N> {
    type Output = Tensor<s![B, { N }]>;

    fn forward(&self, x: Tensor<s![B, { N }]>) -> Self::Output {
        x.matmul(&self.weight)
    }
}
