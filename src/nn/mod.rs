//! Modules, layers and losses.
//!
//! A model is a struct of layers. [`derive(Module)`](derive@Module) gives it initialisation, named
//! parameters, files and modes. [`derive(Sequential)`](Sequential) chains its fields; for any other
//! topology, implement [`Forward`] by hand.

mod activation;
mod adaptive_pool;
mod batch_norm;
mod buffer;
mod conv;
mod conv_tbc;
mod conv_transpose;
mod dropout;
mod flatten;
mod fold;
mod fractional_pool;
mod grid;
mod indices;
mod linear;
mod list;
mod loss;
mod lp_pool;
mod module;
mod no_bias;
mod pad;
mod param;
mod pool;
mod shuffle;
mod state;
mod stream;
mod tuple;
mod upsample;
mod variants;
mod visit;

pub use activation::{Relu, Sigmoid, Tanh};
pub use adaptive_pool::*;
pub use batch_norm::{BatchNorm, BatchNorm2d};
pub use buffer::Buffer;
pub use conv::{Conv, Conv1d, Conv2d, Conv3d};
pub use conv_tbc::ConvTbc;
pub use conv_transpose::{ConvTranspose, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use dropout::Dropout;
pub use flatten::Flatten;
pub use fold::{Fold, Unfold};
pub use fractional_pool::{FractionalMaxPool, FractionalMaxPool2d, FractionalMaxPool3d};
pub use grid::{AffineGrid, GridSample};
pub use indices::{MaxUnpool, MaxUnpool1d, MaxUnpool2d, MaxUnpool3d, WithIndices};
pub use linear::Linear;
pub use loss::cross_entropy;
pub use lp_pool::{FeatureLpPool, LpPool, LpPool1d, LpPool2d, LpPool3d};
pub use module::{Forward, Init, Mode, Module};
pub use no_bias::{HasBias, NoBias};
pub use pad::{Pad, Pad1d, Pad2d, Pad3d};
pub use param::Param;
pub use pool::{
    AvgPool, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool, MaxPool1d, MaxPool2d, MaxPool3d,
};
pub use shuffle::{ChannelShuffle, PixelShuffle, PixelUnshuffle};
pub use upsample::{Upsample, Upsample1d, Upsample2d, Upsample3d};
pub use variants::{Ceil, HasCeilMode, HasSamePadding, Same};
pub(crate) use visit::{EntryMut, visit_mut};
pub use visit::{Visitor, VisitorMut};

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
