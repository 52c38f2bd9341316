//! `layer!`, and the layers whose sizes are formulas.

use std::marker::PhantomData;

use shapewise::assert_close;
use shapewise::prelude::*;

use crate::common::{counting, rng};

macro_rules! same {
    ($($named:ty => $plain:ty;)*) => { $(let _: PhantomData<$plain> = PhantomData::<$named>;)* };
}

#[test]
fn named_settings_give_the_positional_types() {
    const C: usize = 8;
    same! {
        layer!(Conv2d(16, 16, kernel_size = 3, padding = 1, groups = 16)) => Conv2d<16, 16, 3, 1, 1, 1, 16>;
        layer!(Conv1d(C, 2 * 4, 3, 2, dilation = 4, bias = false, element = f64)) => NoBias<Conv1d<8, 8, 3, 2, 0, 4, 1, f64>>;
        layer!(Conv2d(1, 64, kernel_size = (10, 4), stride = 2, padding = (5, 1))) => Conv<1, 64, (Window<10, 2, 5>, Window<4, 2, 1>)>;
        layer!(Conv2d(1, 2, 4, padding = "same")) => Same<Conv2d<1, 2, 4>>;
        layer!(Conv1d(1, 2, 4, padding = "causal")) => Causal<Conv1d<1, 2, 4>>;
        layer!(Conv2d(1, 2, 3, padding = ([0, 1], "valid"))) => Conv<1, 2, (UnevenWindow<3, 1, 0, 1>, Window<3>)>;
        layer!(ConvTranspose2d(4, 2, 3, stride = 2, output_padding = 1, groups = 2)) => ConvTranspose2d<4, 2, 3, 2, 0, 1, 1, 2>;
        layer!(MaxPool2d(3, stride = 2, ceil_mode = true, return_indices = true)) => WithIndices<Ceil<MaxPool2d<3, 2>>>;
        layer!(AvgPool3d(kernel_size = 2)) => AvgPool3d<2>;
        layer!(Linear(out_features = 2, in_features = { 4 * C })) => Linear<32, 2>;
        layer!(BatchNorm2d(C, affine = false)) => NoAffine<BatchNorm2d<8>>;
        layer!(LayerNorm((3, 4), bias = false)) => NoBias<LayerNormOver<s![3, 4]>>;
        layer!(RmsNorm(C)) => RmsNorm<8>;
        layer!(GroupNorm(2, 4 * C)) => GroupNorm<2, 32>;
        layer!(Embedding(50257, 8)) => Embedding<50257, 8>;
        layer!(Lstm(3, 4, num_layers = 2, bidirectional = true)) => Lstm<3, 4, 2, 2>;
        layer!(MultiheadAttention(8, 2, vdim = 4, add_bias_kv = true)) => WithBiasKv<MultiheadAttention<8, 2, 8, 4>>;
        layer!(GroupedQueryAttention(8, 4, num_key_value_heads = 2, bias = false)) => NoBias<GroupedQueryAttention<8, 4, 2>>;
        layer!(GatedFeedForward(8, 16)) => GatedFeedForward<8, 16>;
        layer!(TransformerDecoderLayer(8, nhead = 2)) => TransformerDecoderLayer<8, 2>;
    }
    assert_eq!(
        <layer!(Conv2d(3, 4, kernel_size = (1, 2)))>::init(&mut rng()).weight.sizes(),
        [4, 3, 1, 2]
    );
}

#[derive(Module, Sequential)]
struct Inverted<const C: usize>(
    layer!(Conv2d(C, 4 * C, 1)),
    layer!(BatchNorm2d(4 * C)),
    layer!(Conv2d(4 * C, 4 * C, 3, padding = 1, groups = 4 * C)),
    GlobalAvgPool2d,
    layer!(LayerNorm(4 * C)),
    layer!(Linear(4 * C, C + 1)),
);

#[test]
fn layers_of_formulas_are_those_of_their_values() {
    type Plain = (
        Conv2d<2, 8, 1>,
        BatchNorm2d<8>,
        Conv2d<8, 8, 3, 1, 1, 1, 8>,
        GlobalAvgPool2d,
        LayerNorm<8>,
        Linear<8, 3>,
    );
    let (generic, plain, x) = (
        Inverted::<2>::init(&mut rng()),
        Plain::init(&mut rng()),
        counting::<s![2, 2, 3, 3]>().sin(),
    );
    assert_close!(generic.forward(&x) - plain.forward(&x), [[0.0; 3]; 2]);
    assert!(generic.state_dict().keys().eq(plain.state_dict().keys()));
    assert_close!(generic.1.running_var.get(), plain.1.running_var.get());
}
