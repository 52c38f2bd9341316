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
//! | slide any other window | `H: Slide<Window<2, 2>>` | [`Slid<H, Window<2, 2>>`](Slid) |
//! | add or multiply sizes | `A: Plus<B>`, `A: Times<B>` | `A::Out` |
//! | split or merge axes with `reshape` | none | `s![{D} / {H}]` |
//!
//! The traits are sealed: only the types of this module are dims, shapes and windows.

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
mod axis;
mod concat;
mod dim;
mod layer;
mod matmul;
mod meet;
mod number;
mod planes;
mod tuple;
mod window;

pub use arithmetic::{Count, Plus, Times};
pub use axis::{FlattenFrom, HasAxis, Squeeze, Transpose, Unsqueeze};
pub use concat::ConcatShapes;
pub use dim::{Const, Dim, Dyn, Product, Quotient, StaticDim, Sum, Wide};
pub use layer::{ConvInput, DivisibleBy, Labelled, LinearInput, NormInput, PoolInput};
pub use matmul::MatMul;
pub use meet::{Meet, OneElement, SameShape};
pub use planes::Windows;
pub use tuple::{MAX_RANK, Shape, StaticShape};
pub use window::{Slid, Slide, Stride, Strided, Window, WindowSizes};

mod sealed {
    pub trait Sealed {}
}
