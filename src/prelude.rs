//! What most programs need: `use shapewise::prelude::*`.
//!
//! `StdRng`, `ChaCha12Rng` and `SeedableRng` are `rand`'s own, so this can be imported beside `rand::prelude::*`.

pub use rand::SeedableRng;
pub use rand::rngs::{ChaCha12Rng, StdRng};

pub use crate::io::{Pattern, StateDict};
pub use crate::nn::{
    AdaptiveAvgPool, AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool,
    AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d, AffineGrid, AvgPool, AvgPool1d,
    AvgPool2d, AvgPool3d, BatchNorm, BatchNorm2d, Buffer, Ceil, ChannelShuffle, Conv, Conv1d,
    Conv2d, Conv3d, ConvTbc, ConvTranspose, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d,
    Dropout, FeatureLpPool, Flatten, Fold, Forward, FractionalMaxPool, FractionalMaxPool2d,
    FractionalMaxPool3d, GlobalAvgPool, GlobalAvgPool1d, GlobalAvgPool2d, GlobalAvgPool3d,
    GlobalMaxPool, GlobalMaxPool1d, GlobalMaxPool2d, GlobalMaxPool3d, GridSample, Init, Linear,
    LpPool, LpPool1d, LpPool2d, LpPool3d, MaxPool, MaxPool1d, MaxPool2d, MaxPool3d, MaxUnpool,
    MaxUnpool1d, MaxUnpool2d, MaxUnpool3d, Mode, Module, NoBias, Pad, Pad1d, Pad2d, Pad3d, Param,
    PixelShuffle, PixelUnshuffle, Relu, Same, Sequential, Sigmoid, Tanh, Unfold, Upsample,
    Upsample1d, Upsample2d, Upsample3d, WithIndices, cross_entropy, loss,
 Activation, AlphaDropout, BagMode, BatchNorm1d, BatchNorm3d, Bilinear, Brelu, Celu, ChannelDropout, ChannelPrelu, Dropout1d, Dropout2d, Dropout3d, Elu, Embedding, EmbeddingBag, Fan, FeatureAlphaDropout, ForwardContext, Gaussian, Gelu, GeluTanh, Glu, GroupNorm, Gru, GruCell, GumbelSoftmax, Hardshrink, Hardsigmoid, Hardswish, Hardtanh, Identity, Initializer, InstanceNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, LayerNorm, LayerNormOver, LeakyRelu, Leniency, LocalResponseNorm, LogSigmoid, LogSoftmax, Lstm, LstmCell, Mish, ModuleExt, MultiheadAttention, NoAffine, NoRunningStats, Prelu, ProjectedLstm, Relu6, Residual, RmsNorm, RmsNormOver, Rnn, RnnCell, Rrelu, Selu, Silu, Softmax, Softplus, Softshrink, Softsign, Tanhshrink, TransformerDecoderLayer, TransformerEncoderLayer, WithAffine, WithBiasKv, WithRunningStats, WithZeroAttention,
};
pub use crate::plan::Plan;
pub use crate::shape::{
    CeilWindow, Extent, Lengthen, Lengthened, Margin, Resize, Resized, SameWindow, Scale, Slid,
    Slide, Stride, Strided, TransposedWindow, UnevenWindow, Window, WindowSizes,
};
pub use crate::train::{Adam, AdamW, Checkpoint, Curve, Dataset, Group, Optimizer, ReduceOnPlateau, RmsProp, Schedule, Sgd, Trainer};
pub use crate::{
    AttentionMask, Complex, Concat, Const, Correction, Dim, Divisor, Dyn, DynTensor, Float, Gradients,
    GridPadding, Interpolation, PadMode, Shape, SortOrder, Tensor, axes, no_grad, s,
};
