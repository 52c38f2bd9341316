//! Modules, layers and losses.
//!
//! A model is a struct of layers. [`derive(Module)`](derive@Module) gives it initialisation, named
//! parameters, files and modes. [`derive(Sequential)`](Sequential) chains its fields; for any other
//! topology, implement [`Forward`] by hand.

pub(crate) mod container;
pub(crate) mod layers;
pub mod loss;
pub(crate) mod module;

pub use container::wrappers::{Identity, Residual};
pub use layers::activation::along_axis::{Brelu, Glu, GumbelSoftmax, LogSoftmax, Softmax};
pub use layers::activation::dropout::{
    AlphaDropout, ChannelDropout, Dropout, Dropout1d, Dropout2d, Dropout3d, FeatureAlphaDropout,
};
pub use layers::activation::elementwise::*;
pub use layers::activation::prelu::{ChannelPrelu, Prelu, Rrelu};
pub use layers::conv::fold::{Fold, Unfold};
pub use layers::conv::plain::{Conv, Conv1d, Conv2d, Conv3d, ConvOf};
pub use layers::conv::tbc::ConvTbc;
pub use layers::conv::transposed::{
    ConvTranspose, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d,
};
pub use layers::linear::bilinear::Bilinear;
pub use layers::linear::dense::{Linear, LinearOf};
pub use layers::linear::embedding::Embedding;
pub use layers::linear::embedding_bag::{BagMode, EmbeddingBag};
pub use layers::norm::batch_norm::{
    BatchNorm, BatchNorm1d, BatchNorm2d, BatchNorm3d, BatchNormOf, InstanceNorm, InstanceNorm1d,
    InstanceNorm2d, InstanceNorm3d,
};
pub use layers::norm::group_norm::{GroupNorm, LocalResponseNorm};
pub use layers::norm::layer_norm::{LayerNorm, LayerNormOver, RmsNorm, RmsNormOver};
pub use layers::options::parts::{
    HasAffine, HasBias, HasExtraKeys, HasRunningStats, NoAffine, NoBias, NoRunningStats,
    WithAffine, WithBiasKv, WithRunningStats, WithZeroAttention,
};
pub use layers::options::presence::{Presence, With, Without};
pub use layers::options::variants::{
    Causal, Ceil, HasCausalPadding, HasCeilMode, HasSamePadding, Same,
};
pub use layers::pool::adaptive::*;
pub use layers::pool::fractional::{FractionalMaxPool, FractionalMaxPool2d, FractionalMaxPool3d};
pub use layers::pool::indices::{MaxUnpool, MaxUnpool1d, MaxUnpool2d, MaxUnpool3d, WithIndices};
pub use layers::pool::lp::{FeatureLpPool, LpPool, LpPool1d, LpPool2d, LpPool3d};
pub use layers::pool::windows::{
    AvgPool, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool, MaxPool1d, MaxPool2d, MaxPool3d,
};
pub use layers::resize::flatten::{Flatten, Unflatten};
pub use layers::resize::grid::{AffineGrid, GridSample};
pub use layers::resize::pad::{Pad, Pad1d, Pad2d, Pad3d};
pub use layers::resize::shuffle::{ChannelShuffle, PixelShuffle, PixelUnshuffle};
pub use layers::resize::upsample::{Upsample, Upsample1d, Upsample2d, Upsample3d};
pub use layers::sequence::attention::MultiheadAttention;
pub use layers::sequence::cell_kind::{
    CellKind, GruKind, LstmKind, ProjectedKind, RecurrentState, RnnKind,
};
pub use layers::sequence::gated::GatedFeedForward;
pub use layers::sequence::grouped_attention::GroupedQueryAttention;
pub use layers::sequence::kv_cache::KvCache;
pub use layers::sequence::recurrent::{Gru, LayerState, Lstm, ProjectedLstm, Recurrent, Rnn};
pub use layers::sequence::recurrent_cell::{CellState, GruCell, LstmCell, RecurrentCell, RnnCell};
pub use layers::sequence::rotary::Rotary;
pub use layers::sequence::transformer::{
    Activation, TransformerDecoderLayer, TransformerEncoderLayer,
};
pub use loss::shortcut::{cross_entropy, cross_entropy_last};
pub use module::buffer::Buffer;
pub use module::context::ForwardContext;
pub use module::ext::ModuleExt;
pub(crate) use module::ext::chosen;
pub use module::initializer::{Fan, Initializer};
pub use module::mode::Mode;
pub use module::outline::{LayerSummary, ModelSummary};
pub use module::param::Param;
pub use module::state::State;
pub use module::state_dict::Leniency;
pub(crate) use module::visit::{Entry, EntryMut, visit, visit_mut};
pub use module::visit::{Visitor, VisitorMut};
pub use module::{Borrowed, Forward, Init, Module, Owned};

/// What `derive(Module)` calls.
#[doc(hidden)]
pub mod derive {
    pub use super::module::Builds;
    pub use super::module::carried::{ByClone, ByConversion, ByNothing, Probe};
    pub use crate::ops::create::blank::with_real_draws;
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
