//! Dims, shapes and their compile-time arithmetic.
//!
//! A [`Shape`] is a tuple of up to six [`Dim`]s, most easily written with [`s!`](crate::s). Code
//! with concrete sizes needs nothing else from this module. The traits here are the bounds for
//! code that is generic over sizes and changes them:
//!
//! | to | bound | result |
//! | --- | --- | --- |
//! | keep a size (a 3×3 window with padding 1) | none | `H` |
//! | downsample with any centred window | `H: Stride<2>` | [`Strided<H, 2>`](Strided) |
//! | downsample with a pool of 2, or a kernel of 4 with padding 1 | `H: Shrink<2>` | [`Shrunk<H, 2>`](Shrunk) |
//! | slide any other window | `H: Slide<Window<5>>` | [`Slid<H, Window<5>>`](Slid) |
//! | upsample, also by a transposed convolution | `H: Resize<Scale<2>>` | [`Resized<H, Scale<2>>`](Resized) |
//! | pad | `H: Lengthen<Margin<1>>` | [`Lengthened<H, Margin<1>>`](Lengthened) |
//! | take a spectrum | `N: OneSided` | [`Bins<N>`](Bins) |
//! | work along an axis, or several | `S: HasAxis<-1>`, `S: HasAxes<axes![0, 2]>` | `S::Without` |
//! | add or multiply sizes | `A: Plus<B>`, `A: Times<B>` | `A::Out` |
//! | split or merge axes with `rearrange!` | none | `s![{D} / {H}]` |
//!
//! All these traits are sealed: they are for bounds, and only this crate's types implement them.
//!
//! # The table of sizes
//!
//! Stable Rust cannot compute with a [`Const`], so the compiler looks each up in a table. That has every size to 4,096. To
//! 1,048,576 it also has each power of two times an odd number below 512, the multiples of 25 with no prime factor over 7, such as 44,100, and
//! the halves of all those. A result that the table lacks is a [`Wide`].

/// Calls a macro once per rank from 1 up, with a pair of type names for each axis.
macro_rules! for_each_rank {
    ($then:ident) => {
        $then!(1: A0 B0);
        $then!(2: A0 B0, A1 B1);
        $then!(3: A0 B0, A1 B1, A2 B2);
        $then!(4: A0 B0, A1 B1, A2 B2, A3 B3);
        $then!(5: A0 B0, A1 B1, A2 B2, A3 B3, A4 B4);
        $then!(6: A0 B0, A1 B1, A2 B2, A3 B3, A4 B4, A5 B5);
    };
}

mod arithmetic;
pub(crate) mod assert;
pub(crate) mod assert_layout;
mod axis;
mod axis_list;
mod broadcast;
mod concat;
mod conv_input;
mod derived;
mod dim;
mod formula;
pub(crate) mod heads;
mod layer;
pub(crate) mod list;
mod margin;
mod matmul;
mod matrices;
mod meet;
pub(crate) mod named;
mod named_axis;
mod norm_input;
mod number;
pub(crate) mod pattern;
mod per_axis;
mod planes;
mod pool_input;
mod resize;
mod resize_input;
mod sequence;
mod shrink;
mod spectrum;
mod split;
pub(crate) mod suffix;
pub(crate) mod symbolic;
mod transposed;
mod tuple;
mod window;

pub use arithmetic::{Count, Plus, Times};
pub use axis::{Doubled, FlattenFrom, HasAxis, Squeeze, Transpose, Unsqueeze};
pub use axis_list::{Axis, AxisList, HasAxes, MoveAxis, Permute};
pub use broadcast::Broadcast;
pub use concat::ConcatShapes;
pub use conv_input::{
    ConvInput, ConvInputOf, ConvTbcInput, ConvTransposeInput, Convolve, ConvolveTransposed,
    DivisibleBy, FoldInput, UnfoldInput,
};
pub use derived::{Addresses, Chunk, Contract, Gather, Pairs, Repeat, Triple};
pub use dim::{Const, Dim, Dyn, Product, Quotient, StaticDim, Sum, Wide};
pub use layer::{Labeled, LabeledAlong, LinearInput, LinearInputOf, UnflattenInput};
pub use list::{Followed, IndexEach, IndexLeading};
pub use margin::{Lengthen, Lengthened, Margin};
pub use matmul::MatMul;
pub use matrices::{Matrices, PairRows, Square};
pub use meet::{Meet, OneElement, SameShape};
#[doc(hidden)]
pub use named::Name;
pub use named::Named;
pub use named_axis::HasName;
pub use norm_input::{
    ChannelInput, ChannelsOf, EndsIn, GroupNormInput, InstanceNormInput, NormInput,
};
pub use per_axis::{Extents, Margins, Windows};
pub use pool_input::{
    FeaturePoolInput, FractionalPoolInput, GlobalPoolInput, Indexed, PoolInput, UnpoolInput,
};
pub use resize::{Extent, Resize, Resized, Scale};
pub use resize_input::{
    AffineInput, ChannelShuffleInput, GridInput, PadInput, PixelShuffleInput, PixelUnshuffleInput,
    ResizeInput,
};
pub use sequence::{
    Attends, AttentionInput, CacheOf, Heads, KeysOf, MemoryInput, PerDirection, SequenceInput,
    StateShape, StepInput,
};
pub use shrink::{Shrink, Shrunk};
pub use spectrum::{
    Bins, Centered, Framed, Framing, OneSided, SignalInput, SpectrumOf, Trailing, Uncentered,
};
pub use transposed::TransposedWindow;
pub use tuple::{MAX_RANK, Shape, StaticShape};
pub use window::{
    CausalWindow, CeilWindow, OneWindow, SameWindow, Slid, Slide, Stride, Strided, UnevenWindow,
    Window,
};

#[doc(inline)]
pub use crate::kernels::conv::window::WindowSizes;

mod sealed {
    pub trait Sealed {}
}
