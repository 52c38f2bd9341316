//! The models of the benchmark workloads, with the parameter names of `benches/peers/workloads.py`.

pub mod held_out;
#[path = "../../examples/common/resnet.rs"]
#[allow(dead_code, reason = "the workloads have no images to normalise")]
mod resnet;

use resnet::{Block, Path};
use shapewise::prelude::*;

pub type ResNet18 = resnet::ResNet18;

pub type MlpTiny = (Linear<16, 32>, Relu, Linear<32, 32>, Relu, Linear<32, 4>);

pub type Mlp = (Linear<784, 256>, Relu, Linear<256, 10>);

#[rustfmt::skip]
pub type LeNet5 = (
    Conv2d<1, 6, 5, 1, 2>, Relu, MaxPool2d<2>,
    Conv2d<6, 16, 5>, Relu, MaxPool2d<2>, Flatten,
    Linear<400, 120>, Relu, Linear<120, 84>, Relu, Linear<84, 10>,
);

type Unit<C> = (C, BatchNorm2d<64>, Relu);
type Separable = (Unit<Conv2d<64, 64, 3, 1, 1, 1, 64>>, Unit<Conv2d<64, 64, 1>>);

/// MLPerf Tiny's keyword spotting.
#[derive(Module, Sequential)]
#[input(s![Dyn, 1, 49, 10])]
pub struct DsCnn {
    stem: Unit<Conv<1, 64, (Window<10, 2, 5>, Window<4, 2, 1>)>>,
    blocks: (Separable, Separable, Separable, Separable),
    pool: GlobalAvgPool2d,
    fc: Linear<64, 12>,
}

type TinyPath<const I: usize, const O: usize, const S: usize> =
    Path<Conv2d<I, O, 3, S, 1>, Conv2d<O, O, 3, 1, 1>, O>;
type TinyDown<const I: usize, const O: usize> = Block<TinyPath<I, O, 2>, (Conv2d<I, O, 1, 2>,)>;

/// MLPerf Tiny's image classification, with symmetric padding.
#[derive(Module, Sequential)]
#[input(s![Dyn, 3, 32, 32])]
pub struct ResNet8 {
    conv1: Conv2d<3, 16, 3, 1, 1>,
    bn1: BatchNorm2d<16>,
    relu: Relu,
    layer1: Block<TinyPath<16, 16, 1>>,
    layer2: TinyDown<16, 32>,
    layer3: TinyDown<32, 64>,
    pool: GlobalAvgPool2d,
    fc: Linear<64, 10>,
}

pub type Recurrent = Lstm<40, 64>;

#[derive(Module, Sequential)]
pub struct Encoder(#[module(activation = Activation::Gelu)] TransformerEncoderLayer<384, 12, 1536>);

/// Classifies a sequence by the last output.
#[derive(Module)]
pub struct SequenceClassifier {
    lstm: Recurrent,
    head: Linear<64, 10>,
}

impl<B: Dim> Forward<Tensor<s![B, 100, 40]>> for SequenceClassifier {
    type Output = Tensor<s![B, 10]>;

    fn forward(&self, x: Tensor<s![B, 100, 40]>) -> Self::Output {
        self.head.forward(self.lstm.forward(x).select::<1>(99))
    }
}

/// Classifies a sequence by the mean of its outputs.
#[derive(Module)]
pub struct SmallTransformer {
    embed: Linear<32, 128>,
    #[module(activation = Activation::Gelu, dropout = 0.0)]
    first: TransformerEncoderLayer<128, 4, 512>,
    #[module(activation = Activation::Gelu, dropout = 0.0)]
    second: TransformerEncoderLayer<128, 4, 512>,
    head: Linear<128, 10>,
}

impl<B: Dim> Forward<Tensor<s![B, 64, 32]>> for SmallTransformer {
    type Output = Tensor<s![B, 10]>;

    fn forward(&self, x: Tensor<s![B, 64, 32]>) -> Self::Output {
        self.head.forward(
            self.second.forward(self.first.forward(self.embed.forward(x))).mean_axis::<1>(),
        )
    }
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
