//! Modules, layers and losses.
//!
//! A model is a struct of layers. [`derive(Module)`](derive@Module) gives it initialisation, named
//! parameters, files and modes. [`derive(Sequential)`](Sequential) chains its fields; for any other
//! topology, implement [`Forward`] by hand.

mod activation;
mod adaptive_pool;
mod attention;
mod axis_activation;
mod batch_norm;
mod bilinear;
mod buffer;
mod carried;
mod cell_kind;
mod containers;
mod context;
mod conv;
mod conv_tbc;
mod conv_transpose;
mod cures;
mod dropout;
mod embedding;
mod embedding_bag;
mod flatten;
mod fold;
mod fractional_pool;
mod grid;
mod group_norm;
mod indices;
mod initializer;
mod layer_norm;
mod linear;
mod list;
mod loading;
pub mod loss;
mod lp_pool;
pub(crate) mod mode;
mod module;
mod module_ext;
mod outline;
mod pad;
mod param;
mod parts;
mod pool;
mod prelu;
mod presence;
mod provenance;
mod recurrent;
mod recurrent_cell;
pub(crate) mod settings;
mod shuffle;
pub(crate) mod state;
mod stream;
pub(crate) mod streams;
mod transformer;
mod tuple;
mod upsample;
mod variants;
mod visit;
mod weight_norm;

pub use activation::*;
pub use adaptive_pool::*;
pub use attention::MultiheadAttention;
pub use axis_activation::{Brelu, Glu, GumbelSoftmax, LogSoftmax, Softmax};
pub use batch_norm::{
    BatchNorm, BatchNorm1d, BatchNorm2d, BatchNorm3d, InstanceNorm, InstanceNorm1d, InstanceNorm2d,
    InstanceNorm3d,
};
pub use bilinear::Bilinear;
pub use buffer::Buffer;
pub use cell_kind::{CellKind, GruKind, LstmKind, ProjectedKind, RecurrentState, RnnKind};
pub use containers::{Identity, Residual};
pub use context::ForwardContext;
pub use conv::{Conv, Conv1d, Conv2d, Conv3d};
pub use conv_tbc::ConvTbc;
pub use conv_transpose::{ConvTranspose, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use dropout::{
    AlphaDropout, ChannelDropout, Dropout, Dropout1d, Dropout2d, Dropout3d, FeatureAlphaDropout,
};
pub use embedding::Embedding;
pub use embedding_bag::{BagMode, EmbeddingBag};
pub use flatten::{Flatten, Unflatten};
pub use fold::{Fold, Unfold};
pub use fractional_pool::{FractionalMaxPool, FractionalMaxPool2d, FractionalMaxPool3d};
pub use grid::{AffineGrid, GridSample};
pub use group_norm::{GroupNorm, LocalResponseNorm};
pub use indices::{MaxUnpool, MaxUnpool1d, MaxUnpool2d, MaxUnpool3d, WithIndices};
pub use initializer::{Fan, Initializer};
pub use layer_norm::{LayerNorm, LayerNormOver, RmsNorm, RmsNormOver};
pub use linear::Linear;
pub use loss::shortcut::{cross_entropy, cross_entropy_last};
pub use lp_pool::{FeatureLpPool, LpPool, LpPool1d, LpPool2d, LpPool3d};
pub use mode::Mode;
pub use module::{Forward, Init, Module};
pub use module_ext::ModuleExt;
pub(crate) use module_ext::chosen;
pub use outline::{LayerSummary, ModelSummary};
pub use pad::{Pad, Pad1d, Pad2d, Pad3d};
pub use param::Param;
pub use parts::{
    HasAffine, HasBias, HasExtraKeys, HasRunningStats, NoAffine, NoBias, NoRunningStats,
    WithAffine, WithBiasKv, WithRunningStats, WithZeroAttention,
};
pub use pool::{
    AvgPool, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool, MaxPool1d, MaxPool2d, MaxPool3d,
};
pub use prelu::{ChannelPrelu, Prelu, Rrelu};
pub use presence::{Presence, With, Without};
pub use recurrent::{Gru, LayerState, Lstm, ProjectedLstm, Recurrent, Rnn};
pub use recurrent_cell::{CellState, GruCell, LstmCell, RecurrentCell, RnnCell};
pub use shuffle::{ChannelShuffle, PixelShuffle, PixelUnshuffle};
pub use state::Leniency;
pub use transformer::{Activation, TransformerDecoderLayer, TransformerEncoderLayer};
pub use upsample::{Upsample, Upsample1d, Upsample2d, Upsample3d};
pub use variants::{Causal, Ceil, HasCausalPadding, HasCeilMode, HasSamePadding, Same};
pub(crate) use visit::{Entry, EntryMut, visit, visit_mut};
pub use visit::{Visitor, VisitorMut};

/// What `derive(Module)` calls.
#[doc(hidden)]
pub mod derive {
    pub use super::carried::{ByClone, ByConversion, ByNothing, Probe};
    pub use crate::ops::blank::with_real_draws;
}

/// Implements [`Module`](trait@Module) and [`Init`] for a struct whose fields are modules.
///
/// A parameter's name is the path of fields that leads to it, as in PyTorch: `block.conv.weight`.
///
/// | attribute on a field | effect |
/// | --- | --- |
/// | `#[module(eps = 1e-3)]` | calls `.with_eps(1e-3)` after `init`; any `with_` method will do |
/// | `#[module(init = value)]`, `#[module(init = \|rng\| value)]` | makes the field with that expression |
/// | `#[module(rename = "0")]` | gives it another name in files |
/// | `#[module(flatten)]` | gives it no name of its own in files |
/// | `#[module(transposed)]` | its parameters of two axes are transposed in files, as GPT-2's are |
/// | `#[module(skip)]` | plain data, not a module: not saved, and `Default` unless it has `init` |
///
/// ```
/// use shapewise::prelude::*;
///
/// #[derive(Module)]
/// struct Head {
///     #[module(rate = 0.1)]
///     dropout: Dropout,
///     #[module(rename = "classifier")]
///     fc: Linear<64, 10>,
///     #[module(init = |rng| Param::new(Tensor::randn(rng) * 0.02))]
///     token: Param<s![64]>,
///     #[module(skip, init = 2.0)]
///     temperature: f32,
/// }
///
/// let head = Head::init(&mut StdRng::seed_from_u64(0));
/// assert!(head.state_dict().keys().eq(["classifier.bias", "classifier.weight", "token"]));
/// ```
pub use shapewise_macros::Module;

/// Implements [`Forward`] by passing the input through each field in turn.
///
/// With `#[input(shape)]` the model is checked where it is defined, and an error points at the
/// field at fault. `#[input(shape, element)]` does so for another element type than `f32`.
///
/// ```
/// use shapewise::prelude::*;
///
/// #[derive(Module, Sequential)]
/// #[input(s![Dyn, 1, 28, 28])]
/// struct Net {
///     conv: Conv2d<1, 8, 5>,
///     relu: Relu,
///     pool: MaxPool2d<2>,
///     flatten: Flatten,
///     fc: Linear<1152, 10>,
/// }
///
/// let net = Net::init(&mut StdRng::seed_from_u64(0));
/// let scores: Tensor<s![4, 10]> = net.forward(Tensor::<s![4, 1, 28, 28]>::zeros());
/// ```
pub use shapewise_macros::Sequential;
