//! The macros for shapes and patterns, and what they call.

/// A shape as a type: `s![2, 3]` is `(Const<2>, Const<3>)`.
///
/// | write | for |
/// | --- | --- |
/// | `28` | a static size |
/// | `Dyn` | a size known at run time |
/// | `Time`, `B` | a type: a [named dim](dims), or a parameter `B: Dim` |
/// | `{N}` | a constant, or a const parameter |
/// | `{D} / {H}`, `4 * {H}`, `A + B` | a [formula](crate::shape::Quotient) that needs no bounds |
/// | `_` | a size that the compiler infers |
///
/// Rust's own derives refuse macros in the fields of a struct that has type parameters. Write the
/// tuple there.
///
/// ```
/// use shapewise::{Const, Dyn, s};
///
/// const CLASSES: usize = 10;
/// let shape: s![Dyn, 3, {CLASSES}] = (Dyn(64), Const, Const);
/// assert_eq!(format!("{shape:?}"), "(Dyn(64), 3, 10)");
/// ```
pub use shapewise_macros::s;

/// Several axes as a type: `axes![0, -1]` is the first and the last. A word in camel case is a [named dim](dims).
///
/// ```
/// use shapewise::prelude::*;
///
/// let images = Tensor::<s![8, 3, 4, 5]>::ones();
/// let per_channel: Tensor<s![3]> = images.mean_axes::<axes![0, 2, 3]>();
///
/// dims!(Batch, Time);
/// let x = Tensor::<s![Batch, Time, 3]>::ones_shaped((Batch(2), Time(5), Const));
/// let _: Tensor<s![Time, Batch, 3]> = x.permute::<axes![Time, Batch, -1]>();
/// ```
pub use shapewise_macros::axes;

/// Declares [`Named`](crate::shape::Named) dims, of run-time size or, with `=`, of a fixed one.
///
/// Each is a type, and a value: `Time(5)`, or just `Classes` if its size is fixed. Each may have attributes and a visibility.
///
/// ```
/// use shapewise::prelude::*;
///
/// dims!(Batch, Time, pub Classes = 10);
///
/// let scores = Tensor::<s![Batch, Time, Classes]>::zeros_shaped((Batch(2), Time(5), Classes));
/// let best: Tensor<s![Batch, Time], i64> = scores.along::<Classes>().argmax();
/// assert_eq!(format!("{:?}", best.shape()), "(Batch(2), Time(5))");
/// ```
#[doc(alias = "refine_names", alias = "names")]
pub use shapewise_macros::dims;

#[cfg(feature = "std")]
pub use with_tensors::*;

#[cfg(feature = "std")]
mod with_tensors {
    /// Splits, merges and reorders axes by a pattern in [einops](https://einops.rocks)' notation. It copies only if it must.
    ///
    /// Parentheses group axes, `1` or `()` is an axis of size 1, and `...` stands for any number of axes. The words are the
    /// pattern's own: each axis keeps its dim, and so its name. Where an axis is split, all parts but one need a size:
    ///
    /// | size | its dim |
    /// | --- | --- |
    /// | `4`, `HEADS`, `{H}`, `D / H` | that constant or formula |
    /// | `Heads` | that named dim, of fixed size |
    /// | any other expression | `Dyn` for a `usize`, or else the dim that it is, such as `Time(5)` |
    ///
    /// `cargo check` checks the pattern, the rank and the sizes that are numbers. Generic sizes need no bounds, and give formulas.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let images = Tensor::<s![8, 3, 32, 32]>::zeros();
    /// let patches: Tensor<s![8, 16, 192]> = rearrange!(images, "b c (h p) (w q) -> b (h w) (p q c)", p = 8, q = 8);
    /// ```
    ///
    /// # Panics
    /// If run-time sizes do not fit.
    pub use shapewise_macros::rearrange;

    /// [`rearrange!`], with `sum`, `mean`, `max`, `min`, `prod`, `any` or `all` over the axes that are only on the left.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::from([[1.0_f32, 2.0, 3.0, 4.0]]);
    /// assert_eq!(reduce!(x, "b (t 2) -> b t", max).to_array(), [[2.0, 4.0]]);
    /// ```
    pub use shapewise_macros::reduce;

    /// [`rearrange!`], repeated along the axes that are only on the right.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// assert_eq!(repeat!(Tensor::from([1_i64, 2]), "t -> (t n)", n = 2).to_array(), [1, 1, 2, 2]);
    /// ```
    pub use shapewise_macros::repeat;

    /// Sums of products, by a pattern in NumPy's notation. It makes one matrix product for each pair of tensors, the cheapest first.
    ///
    /// Each letter is a label or, if a term has spaces, each word. The dims of one label must meet. A label that a term has twice
    /// takes a diagonal. The axes of `...` broadcast. With no `->`, the result has the labels that come once, in the alphabet's order.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (q, k) = (Tensor::<s![2, 5, 8]>::ones(), Tensor::<s![2, 7, 8]>::ones());
    /// let scores: Tensor<s![2, 5, 7]> = einsum!("bqd,bkd->bqk", q, k);
    /// let _: Tensor<s![2, 5, 8]> = einsum!("batch query key, batch key d -> batch query d", scores, k);
    /// ```
    ///
    /// # Panics
    /// If run-time sizes differ.
    pub use shapewise_macros::einsum;

    /// A layer's type from its settings, by PyTorch's names. The first few may go without, in PyTorch's order.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// #[derive(Module, Sequential)]
    /// struct Block<const C: usize> {
    ///     depthwise: layer!(Conv2d(C, C, kernel_size = (7, 3), padding = "same", groups = C)),
    ///     expand: layer!(Conv2d(C, 4 * C, kernel_size = 1, bias = false)),
    ///     norm: layer!(BatchNorm2d(4 * C)),
    ///     project: layer!(Conv2d(4 * C, C, kernel_size = 1, stride = (1, 2))),
    /// }
    ///
    /// let block = Block::<8>::init(&mut StdRng::seed_from_u64(0));
    /// let y: Tensor<s![2, 8, 6, 3]> = block.forward(Tensor::<s![2, 8, 6, 6]>::ones());
    /// ```
    ///
    /// | layer | settings |
    /// | --- | --- |
    /// | `Linear` | `in_features`, `out_features`, `bias` |
    /// | `Conv1d` to `3d` | `in_channels`, `out_channels`, `kernel_size`, `stride`, `padding`, `dilation`, `groups`, `bias` |
    /// | `ConvTranspose1d` to `3d` | those, and `output_padding` |
    /// | `MaxPool1d` to `3d` | `kernel_size`, `stride`, `padding`, `dilation`, `return_indices`, `ceil_mode` |
    /// | `AvgPool1d` to `3d` | `kernel_size`, `stride`, `padding`, `ceil_mode` |
    /// | `BatchNorm1d` to `3d` | `num_features`, `affine`, `track_running_stats` |
    /// | `LayerNorm`, `RmsNorm` | `normalized_shape`, `elementwise_affine`; for the former, `bias` |
    /// | `GroupNorm` | `num_groups`, `num_channels`, `affine` |
    /// | `Embedding` | `num_embeddings`, `embedding_dim` |
    /// | `Rnn`, `Gru`, `Lstm` | `input_size`, `hidden_size`, `num_layers`, `bias`, `bidirectional` |
    /// | `MultiheadAttention` | `embed_dim`, `num_heads`, `bias`, `add_bias_kv`, `add_zero_attn`, `kdim`, `vdim` |
    /// | `GroupedQueryAttention` | `embed_dim`, `num_heads`, `num_key_value_heads`, `bias` |
    /// | `GatedFeedForward` | `hidden_size`, `intermediate_size`, `bias` |
    /// | `TransformerEncoderLayer`, `TransformerDecoderLayer` | `d_model`, `nhead`, `dim_feedforward`, `bias` |
    ///
    /// - A layer with weights also has `element`, which is `f32` by default.
    /// - A window's setting is one value, or a tuple with one for each axis. A padding is a number, `[before, after]`, `"same"`, `"causal"` or `"valid"`.
    /// - A size is a number, a constant, a [named dim](crate::dims) of fixed size, or a formula of those. The features and channels of `Linear`,
    ///   the plain convolutions, `BatchNorm`, `LayerNorm` and `RmsNorm` keep a name or a formula, which may be of generic sizes.
    pub use shapewise_macros::layer;
}

/// [`Tensor::reshape`](crate::Tensor::reshape) to `s![..]`, or [`reshape_to`](crate::Tensor::reshape_to) a shape as a value.
///
/// Where the sizes are numbers, or are names in `s![..]`, `cargo check` finds a wrong one, at your line.
///
/// ```
/// use shapewise::prelude::*;
///
/// let y = reshape!(Tensor::<s![2, 6]>::zeros(), s![3, 4]);
/// assert_eq!(reshape!(y, (Dyn(6), Const::<2>)).sizes(), [6, 2]);
/// ```
#[cfg(feature = "std")]
#[macro_export]
macro_rules! reshape {
    ($tensor:expr, s![$($size:tt)*] $(,)?) => {
        match $crate::private::tensor(&$tensor) {
            x => {
                $crate::private::check!(reshapes, $crate::private::Type::of(&x.shape()), s![$($size)*]);
                x.reshape::<$crate::s![$($size)*]>()
            }
        }
    };
    ($tensor:expr, $shape:expr $(,)?) => {
        match ($crate::private::tensor(&$tensor), $shape) {
            (x, shape) => {
                $crate::private::check!(reshapes_to, $crate::private::Type::of(&x.shape()), shape);
                x.reshape_to(shape)
            }
        }
    };
}

/// [`Tensor::broadcast`](crate::Tensor::broadcast) to `s![..]`, or [`broadcast_to`](crate::Tensor::broadcast_to) a shape as a value.
///
/// Where the sizes are numbers, or are names in `s![..]`, `cargo check` finds a wrong one, at your line.
///
/// ```
/// use shapewise::prelude::*;
///
/// let rows = broadcast!(Tensor::from([1_i64, 2]), s![3, 2]);
/// assert_eq!(broadcast!(Tensor::from([7_i64]), rows.shape()).to_array(), [[7; 2]; 3]);
/// ```
#[cfg(feature = "std")]
#[macro_export]
macro_rules! broadcast {
    ($tensor:expr, s![$($size:tt)*] $(,)?) => {
        match $crate::private::tensor(&$tensor) {
            x => {
                $crate::private::check!(broadcasts, $crate::private::Type::of(&x.shape()), s![$($size)*]);
                x.broadcast::<$crate::s![$($size)*]>()
            }
        }
    };
    ($tensor:expr, $shape:expr $(,)?) => {
        match ($crate::private::tensor(&$tensor), $shape) {
            (x, shape) => {
                $crate::private::check!(broadcasts, $crate::private::Type::of(&x.shape()), shape);
                x.broadcast_to(shape)
            }
        }
    };
}

/// A tensor's [`split`](crate::methods::Split::split) along an axis, into the sizes `s![..]` or a tuple of dims.
///
/// Where the sizes are numbers or names, `cargo check` finds those that do not add up, at your line.
///
/// ```
/// use shapewise::prelude::*;
///
/// let (boxes, scores) = split!(Tensor::<s![100, 84]>::zeros(), -1, s![4, 80]);
/// assert_eq!(scores.sizes(), [100, 80]);
/// ```
#[cfg(feature = "std")]
#[macro_export]
macro_rules! split {
    ($tensor:expr, $axis:expr, s![$($size:tt)*] $(,)?) => {
        match $crate::private::tensor(&$tensor) {
            x => {
                $crate::private::check!(splits, $crate::private::axis::<_, _, { $axis }>(x), s![$($size)*]);
                $crate::methods::Split::split::<{ $axis }>(x, <$crate::s![$($size)*] as ::core::default::Default>::default())
            }
        }
    };
    ($tensor:expr, $axis:expr, $sizes:expr $(,)?) => {
        match ($crate::private::tensor(&$tensor), $sizes) {
            (x, sizes) => {
                $crate::private::check!(splits, $crate::private::axis::<_, _, { $axis }>(x), sizes);
                $crate::methods::Split::split::<{ $axis }>(x, sizes)
            }
        }
    };
}

/// Panics unless two tensors of floats have one shape, and [close](crate::Tensor::is_close) elements.
///
/// Either may also be a plan's output, a number, or nested arrays. A [`Tolerance`](crate::Tolerance) may follow, and then a message. The default is that of
/// `torch.testing.assert_close`: 1e-5 absolute and 1.3e-6 relative for `f32`, and 1e-7 of each for `f64`. The panic says how
/// many elements differ, and where the most.
///
/// ```
/// use shapewise::{Tensor, Tolerance, assert_close};
///
/// let thirds = Tensor::from([[1.0_f32, 2.0]]) / 3.0;
/// assert_close!(thirds, [[0.33333, 0.66667]]);
/// assert_close!(thirds.sum(), 1.01, Tolerance::default().with_absolute(0.1), "the sum of {thirds}");
/// ```
#[cfg(feature = "std")]
#[macro_export]
macro_rules! assert_close {
    ($left:expr, $right:expr $(, $tolerance:expr)? $(,)?) => {
        $crate::private::assert_close(
            &$left,
            &$right,
            ::core::option::Option::None$(.or(::core::option::Option::Some($tolerance)))?,
            ::core::format_args!("`{}` is not close to `{}`", ::core::stringify!($left), ::core::stringify!($right)),
        )
    };
    ($left:expr, $right:expr, $tolerance:expr, $($message:tt)+) => {
        $crate::private::assert_close(&$left, &$right, ::core::option::Option::Some($tolerance), ::core::format_args!($($message)+))
    };
}

/// Has `cargo check` run a `const fn` on two shapes that it infers, unless they are generic.
///
/// The constants in patterns are the only ones with inferred types that it evaluates.
#[cfg(feature = "std")]
#[doc(hidden)]
#[macro_export]
macro_rules! __check {
    ($check:ident, $from:expr, s![$($size:literal),* $(,)?]) => {
        $crate::private::check!($check, $from.and($crate::private::Type::<$crate::s![$($size),*]>::NEW).known_as_written())
    };
    ($check:ident, $from:expr, s![$($size:tt)*]) => {
        $crate::private::check!($check, $from.and($crate::private::Type::<$crate::s![$($size)*]>::NEW).known())
    };
    ($check:ident, $from:expr, $to:ident) => {
        $crate::private::check!($check, $from.and($crate::private::Type::of(&$to)).known())
    };
    ($check:ident, $shapes:expr) => {{
        let shapes = $shapes;
        {
            struct Shapes<S, T>(S, T);
            impl<S: $crate::Shape, T: $crate::Shape> Shapes<S, T> {
                const FIT: ::core::marker::PhantomData<(S, T)> = {
                    $crate::private::$check::<S, T>();
                    ::core::marker::PhantomData
                };
            }
            let Shapes::FIT = shapes;
        }
    }};
}

/// What the macros call.
#[cfg(feature = "std")]
#[doc(hidden)]
pub mod private {
    pub use crate::__check as check;
    use crate::Tensor;
    pub use crate::ops::elementwise::assert_close::assert_close;
    pub use crate::ops::layout::einops::Einops;
    pub use crate::ops::matmul::einsum::Einsum;
    use crate::shape::HasAxis;
    pub use crate::shape::assert_layout::{
        broadcasts, matches_pattern, reshapes, reshapes_to, splits, splits_in_order,
    };
    use crate::shape::pattern::Matches;
    pub use crate::shape::pattern::{IntoDim, Type};

    /// A place where a parameter or a further reference turns into a tensor.
    pub fn tensor<S, E>(x: &Tensor<S, E>) -> &Tensor<S, E> {
        x
    }

    pub fn axes<S: Matches<N, ELLIPSIS>, E, const N: usize, const ELLIPSIS: bool>(
        _: &Tensor<S, E>,
    ) -> Type<S::List> {
        Type::NEW
    }

    pub fn axis<S: HasAxis<AXIS>, E, const AXIS: isize>(_: &Tensor<S, E>) -> Type<(S::Dim,)> {
        Type::NEW
    }
}
