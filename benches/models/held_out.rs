//! Models that no kernel is tuned for, with the parameter names of `benches/peers/held_out.py`.

use shapewise::prelude::*;

type Unit<C, const O: usize> = (NoBias<C>, BatchNorm2d<O>, Relu6);
type Depthwise<const C: usize, const S: usize> = Unit<Conv2d<C, C, 3, S, 1, 1, C>, C>;
type Bottleneck<const I: usize, const W: usize, const O: usize, const S: usize> =
    (Unit<Conv2d<I, W, 1>, W>, Depthwise<W, S>, NoBias<Conv2d<W, O, 1>>, BatchNorm2d<O>);
type Keep<const C: usize, const W: usize> = Residual<Bottleneck<C, W, C, 1>>;

pub type MobileNetV2 = (
    Unit<Conv2d<3, 32, 3, 2, 1>, 32>,
    (Depthwise<32, 1>, NoBias<Conv2d<32, 16, 1>>, BatchNorm2d<16>),
    (Bottleneck<16, 96, 24, 2>, Keep<24, 144>),
    (Bottleneck<24, 144, 32, 2>, Keep<32, 192>, Keep<32, 192>),
    (Bottleneck<32, 192, 64, 2>, Keep<64, 384>, Keep<64, 384>, Keep<64, 384>),
    (Bottleneck<64, 384, 96, 1>, Keep<96, 576>, Keep<96, 576>),
    (Bottleneck<96, 576, 160, 2>, Keep<160, 960>, Keep<160, 960>),
    Bottleneck<160, 960, 320, 1>,
    Unit<Conv2d<320, 1280, 1>, 1280>,
    GlobalAvgPool2d,
    Linear<1280, 1000>,
);

type Double<const I: usize, const O: usize> =
    (Conv2d<I, O, 3, 1, 1>, Relu, Conv2d<O, O, 3, 1, 1>, Relu);

/// Goes down and up again, and joins the result to its input.
#[derive(Module)]
pub struct Level<Below, const C: usize, const TWICE: usize> {
    below: Below,
    join: Double<TWICE, C>,
}

macro_rules! level {
    ($name:ident: $channels:literal, $twice:literal, $side:literal $(, $inner:ty)?) => {
        type $name = Level<
            (MaxPool2d<2>, Double<$channels, $twice>, $($inner,)? ConvTranspose2d<$twice, $channels, 2, 2>),
            $channels,
            $twice,
        >;

        impl Forward<Tensor<s![Dyn, $channels, $side, $side]>> for $name {
            type Output = Tensor<s![Dyn, $channels, $side, $side]>;

            fn forward(&self, x: Self::Output) -> Self::Output {
                self.join.forward((&x, &self.below.forward(x.clone())).concat::<1>())
            }
        }
    };
}
level!(Top: 16, 32, 128, Middle);
level!(Middle: 32, 64, 64, Bottom);
level!(Bottom: 64, 128, 32);

pub type UNet = (Double<3, 16>, Top, Conv2d<16, 2, 1>);

type Gap<const D: usize> = Residual<(Conv1d<48, 48, 3, 1, D, D>, Relu, Conv1d<48, 48, 1>)>;

pub type Dilated =
    (Conv1d<1, 48, 1>, Gap<1>, Gap<2>, Gap<4>, Gap<8>, Gap<16>, Gap<32>, Conv1d<48, 8, 1>);

pub type TwoGrus = Gru<24, 96, 2>;

#[rustfmt::skip]
pub type OddCnn = (
    Conv2d<3, 13, 5>, Relu, Conv2d<13, 27, 3, 1, 1>, Relu, MaxPool2d<3, 2>,
    Conv2d<27, 45, 3>, Relu, Conv2d<45, 71, 3, 2>, Relu, Flatten, Linear<3408, 37>,
);
