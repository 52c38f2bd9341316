//! Each network as its body, which gives features, and its head. Strided convolutions pad both sides alike.

use shapewise::prelude::*;

type Dense<const I: usize, const O: usize> = (Linear<I, O>, BatchNorm1d<O>, Relu);
type Unit<Layer, const C: usize> = (Layer, BatchNorm2d<C>, Relu);
type Separable<const I: usize, const O: usize, const STRIDE: usize = 1> =
    (Unit<Conv2d<I, I, 3, STRIDE, 1, 1, I>, I>, Unit<Conv2d<I, O, 1>, O>);
type Classifier<const FEATURES: usize, const CLASSES: usize> =
    (Linear<FEATURES, CLASSES>, Softmax<1>);
type Twice<T> = (T, T);

/// Anomaly detection: an autoencoder.
pub type Anomaly = (
    (Dense<640, 128>, Dense<128, 128>, Twice<Dense<128, 128>>, Dense<128, 8>),
    (Dense<8, 128>, Dense<128, 128>, Twice<Dense<128, 128>>, Linear<128, 640>),
);

/// Keyword spotting: DS-CNN.
pub type Keyword = (
    (
        Unit<Conv<1, 64, (Window<10, 2, 5>, Window<4, 2, 1>)>, 64>,
        Twice<Twice<Separable<64, 64>>>,
        GlobalAvgPool2d,
    ),
    Classifier<64, 12>,
);

/// The sum of two paths.
#[derive(Module)]
pub struct Sum<A, B>(A, B);

impl<X: Clone, S: Shape, A, B> Forward<X> for Sum<A, B>
where
    A: Forward<X, Output = Tensor<S>>,
    B: Forward<X, Output = Tensor<S>>,
{
    type Output = Tensor<S>;

    fn forward(&self, x: X) -> Tensor<S> {
        self.0.forward(x.clone()) + self.1.forward(x)
    }
}

type Path<const I: usize, const O: usize, const STRIDE: usize> =
    (Unit<Conv2d<I, O, 3, STRIDE, 1>, O>, Conv2d<O, O, 3, 1, 1>, BatchNorm2d<O>);
type Halve<const I: usize, const O: usize> = (Sum<Path<I, O, 2>, Conv2d<I, O, 1, 2>>, Relu);

/// Image classification.
pub type ResNet8 = (
    (
        Unit<Conv2d<3, 16, 3, 1, 1>, 16>,
        Residual<Path<16, 16, 1>>,
        Relu,
        Halve<16, 32>,
        Halve<32, 64>,
        GlobalAvgPool2d,
    ),
    Classifier<64, 10>,
);

/// Visual wake words: MobileNetV1 at a quarter of its width.
pub type WakeWords = (
    (
        (Unit<Conv2d<3, 8, 3, 2, 1>, 8>, Separable<8, 16>),
        (Separable<16, 32, 2>, Separable<32, 32>),
        (Separable<32, 64, 2>, Separable<64, 64>),
        (Separable<64, 128, 2>, Separable<128, 128>, Twice<Twice<Separable<128, 128>>>),
        (Separable<128, 256, 2>, Separable<256, 256>),
        GlobalAvgPool2d,
    ),
    Classifier<256, 2>,
);

/// Two paths side by side.
#[derive(Module)]
pub struct Branches(Conv2d<6, 5, 1>, (Conv2d<6, 9, 3, 1, 2, 2, 3>, Tanh));

impl Forward<Tensor<s![1, 6, 7, 5]>> for Branches {
    type Output = Tensor<s![1, 14, 7, 5]>;

    fn forward(&self, x: Tensor<s![1, 6, 7, 5]>) -> Self::Output {
        (&self.0.forward(x.clone()), &self.1.forward(x)).concat::<1>()
    }
}

/// Not one of MLPerf's: every kind of int8 step, in sizes that fill no tile, and small enough for a Cortex-M0.
pub type Mixed = (
    (
        (Conv2d<3, 6, 3, 1, 1>, Relu6, MaxPool2d<2>),
        Residual<(Conv2d<6, 6, 5, 1, 2, 1, 6>, Hardswish)>,
        Branches,
        Residual<Conv2d<14, 14, 3, 1, 1, 1, 14>>,
        Residual<(Conv2d<14, 8, 1>, Relu, Conv2d<8, 14, 3, 1, 1>)>,
        (AvgPool2d<3, 2, 1>, Flatten),
    ),
    Classifier<168, 7>,
);
