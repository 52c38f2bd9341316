//! What most programs need: `use shapewise::prelude::*`.
//!
//! `StdRng`, `ChaCha12Rng`, `Rng`, `RngExt` and `SeedableRng` are `rand`'s own, so this can be imported beside `rand::prelude::*`.

pub use rand::rngs::{ChaCha12Rng, StdRng};
pub use rand::{Rng, RngExt, SeedableRng};

pub use crate::io::{Pattern, StateDict};
pub use crate::methods::{
    BroadcastAxes as _, CosineSimilarity as _, GatherAlong as _, Masked as _, MergeHeads as _,
    Meshgrid as _, PoolFeatures as _, Products as _, RepeatInterleaveBy as _, ScatterAlong as _,
    SelectAlong as _, Split as _, SplitHeads as _, Stack as _,
};
pub use crate::nn::{
    Activation, AdaptiveAvgPool, AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d,
    AdaptiveMaxPool, AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d, AffineGrid,
    AlphaDropout, AvgPool, AvgPool1d, AvgPool2d, AvgPool3d, BagMode, BatchNorm, BatchNorm1d,
    BatchNorm2d, BatchNorm3d, Bilinear, Brelu, Buffer, Causal, Ceil, Celu, ChannelDropout,
    ChannelPrelu, ChannelShuffle, Conv, Conv1d, Conv2d, Conv3d, ConvTbc, ConvTranspose,
    ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, Dropout, Dropout1d, Dropout2d, Dropout3d,
    Elu, Embedding, EmbeddingBag, Fan, FeatureAlphaDropout, FeatureLpPool, Flatten, Fold, Forward,
    ForwardContext, FractionalMaxPool, FractionalMaxPool2d, FractionalMaxPool3d, GatedFeedForward,
    Gaussian, Gelu, GeluTanh, GlobalAvgPool, GlobalAvgPool1d, GlobalAvgPool2d, GlobalAvgPool3d,
    GlobalMaxPool, GlobalMaxPool1d, GlobalMaxPool2d, GlobalMaxPool3d, Glu, GridSample, GroupNorm,
    GroupedQueryAttention, Gru, GruCell, GumbelSoftmax, Hardshrink, Hardsigmoid, Hardswish,
    Hardtanh, Identity, Init, Initializer, InstanceNorm, InstanceNorm1d, InstanceNorm2d,
    InstanceNorm3d, KvCache, LayerNorm, LayerNormOver, LeakyRelu, Leniency, Linear,
    LocalResponseNorm, LogSigmoid, LogSoftmax, LpPool, LpPool1d, LpPool2d, LpPool3d, Lstm,
    LstmCell, MaxPool, MaxPool1d, MaxPool2d, MaxPool3d, MaxUnpool, MaxUnpool1d, MaxUnpool2d,
    MaxUnpool3d, Mish, Mode, Module, ModuleExt, MultiheadAttention, NoAffine, NoBias,
    NoRunningStats, Pad, Pad1d, Pad2d, Pad3d, Param, PixelShuffle, PixelUnshuffle, Prelu,
    ProjectedLstm, Relu, Relu6, Residual, RmsNorm, RmsNormOver, Rnn, RnnCell, Rotary, Rrelu, Same,
    Selu, Sequential, Sigmoid, Silu, Softmax, Softplus, Softshrink, Softsign, State, Tanh,
    Tanhshrink, TransformerDecoderLayer, TransformerEncoderLayer, Unflatten, Unfold, Upsample,
    Upsample1d, Upsample2d, Upsample3d, WithAffine, WithBiasKv, WithIndices, WithRunningStats,
    WithZeroAttention, cross_entropy, cross_entropy_last, loss,
};
pub use crate::plan::{DynPlan, Plan};
pub use crate::shape::{
    CausalWindow, CeilWindow, Extent, Lengthen, Lengthened, Margin, Resize, Resized, SameWindow,
    Scale, Shrink, Shrunk, Slid, Slide, Stride, Strided, TransposedWindow, UnevenWindow, Window,
    WindowSizes,
};
pub use crate::signal::{LogMelSpectrogram, MelSpectrogram, Mfcc, Spectrogram, Stft};
pub use crate::train::{
    Adam, AdamW, Checkpoint, Curve, Dataset, Group, Optimizer, ProgressBar, ReduceOnPlateau,
    RmsProp, Schedule, Sgd, Trainer,
};
pub use crate::{
    AttentionMask, Complex, Concat, Const, Correction, Dim, Divisor, Dyn, DynTensor, Element,
    Float, Gradients, GridPadding, Interpolation, PadMode, Shape, SortOrder, Tensor, Tolerance,
    assert_close, axes, broadcast, dims, einsum, layer, no_grad, rearrange, reduce, repeat,
    reshape, s, split,
};
