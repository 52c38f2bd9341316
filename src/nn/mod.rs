//! Modules, layers and losses.
//!
//! A model is a struct of layers. [`derive(Module)`](derive@Module) gives it initialisation, named
//! parameters, files and modes. [`derive(Sequential)`](Sequential) chains its fields; for any other
//! topology, implement [`Forward`] by hand.

mod activation;
mod batch_norm;
mod buffer;
mod conv;
mod dropout;
mod flatten;
mod linear;
mod list;
mod loss;
mod module;
mod no_bias;
mod param;
mod pool;
mod state;
mod tuple;
mod visit;

pub use activation::{Relu, Sigmoid, Tanh};
pub use batch_norm::{BatchNorm, BatchNorm2d};
pub use buffer::Buffer;
pub use conv::{Conv, Conv2d};
pub use dropout::Dropout;
pub use flatten::Flatten;
pub use linear::Linear;
pub use loss::cross_entropy;
pub use module::{Forward, Init, Mode, Module};
pub use no_bias::{HasBias, NoBias};
pub use param::Param;
pub use pool::{AvgPool, AvgPool2d, MaxPool, MaxPool2d};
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
