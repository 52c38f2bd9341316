//! Tuples of dims as shapes.

use core::fmt::Debug;

use super::meet::SameShape;
use super::sealed::Sealed;
use super::{Const, Dim, StaticDim};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = crate::kernels::MAX_RANK;

/// A tuple of zero to six [`Dim`]s.
///
/// Shapes are values too, which is how run-time sizes are given: `(Dyn(5), Const::<3>)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "write a shape as `s![2, 3]`, with at most 6 axes"
)]
pub trait Shape:
    Sealed
    + SameShape<Self, Common = Self>
    + SameShape<(), Common = Self>
    + Copy
    + Debug
    + Eq
    + Send
    + Sync
    + 'static
{
    /// The size of each axis, where the type gives it.
    const SIZES: &'static [Option<usize>];

    /// The name of each axis that has one.
    const NAMES: &'static [Option<&'static str>];

    #[doc(hidden)]
    const ENDS: &'static [[Option<&'static str>; 2]];

    /// The number of axes, as a [`Const`].
    type Rank: StaticDim;

    /// An array with one `usize` per axis.
    type Sizes: AsRef<[usize]> + Copy + Debug;

    /// The size of each axis.
    fn sizes(self) -> Self::Sizes;

    /// The shape with these sizes, or `None` if the type says otherwise.
    fn from_sizes(sizes: &[usize]) -> Option<Self>;
}

/// A shape whose type gives every size.
pub trait StaticShape: Shape + Default {}

macro_rules! shape {
    ($rank:literal: $($dim:ident $value:ident),*) => {
        impl<$($dim),*> Sealed for ($($dim,)*) {}
        impl<$($dim: StaticDim),*> StaticShape for ($($dim,)*) {}

        #[allow(non_snake_case, reason = "the values are named like types")]
        impl<$($dim: Dim),*> Shape for ($($dim,)*) {
            const SIZES: &'static [Option<usize>] = &[$($dim::SIZE),*];
            const NAMES: &'static [Option<&'static str>] = &[$($dim::NAME),*];
            const ENDS: &'static [[Option<&'static str>; 2]] = &[$($dim::ENDS),*];
            type Rank = Const<$rank>;
            type Sizes = [usize; $rank];

            fn sizes(self) -> Self::Sizes {
                let ($($value,)*) = self;
                [$($value.size()),*]
            }

            fn from_sizes(sizes: &[usize]) -> Option<Self> {
                let &[$($value),*] = sizes else { return None };
                Some(($($dim::from_size($value)?,)*))
            }
        }
    };
}

shape!(0:);
for_each_rank!(shape);
