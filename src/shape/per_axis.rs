//! One window, new size or margin for each of several axes: a tuple, or an array if all are alike.

use core::fmt::Debug;

use super::margin::OneMargin;
use super::resize::OneExtent;
use super::sealed::Sealed;
use super::transposed::ForTransposed;
use super::window::{ForConv, ForPool, OneWindow};
use super::{
    Const, Dim, Extent, Lengthen, Resize, Shape, Slide, StaticDim, StaticShape, WindowSizes,
};

impl<T, const N: usize> Sealed for [T; N] {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not have one item for each axis",
    note = "write a tuple such as `(A, B)` or `(A,)`, or an array such as `[A; 2]`"
)]
pub trait PerAxis: Sealed + Copy + Debug + Send + Sync + 'static {
    /// The number of axes, as a `Const`.
    type Count;
    type Tuple;
}

/// One window for each of one to three axes: `(Window<10, 2, 5>, Window<4, 2, 1>)`, or
/// `[Window<3>; 2]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple or array of one to three windows",
    note = "write one per axis: `(Window<10, 2, 5>, Window<4, 2, 1>)` or `[Window<3>; 2]`"
)]
pub trait Windows: PerAxis + Default {
    /// The windows as values.
    const SIZES: &'static [WindowSizes];

    /// The kernel sizes, as a shape.
    type Kernel: StaticShape;

    /// The shape of a convolution's weight: `A`, `B`, and then each kernel size.
    type Weight<A: StaticDim, B: StaticDim>: StaticShape;
}

/// A new size for each of one to three axes: a dim, a [`Scale`](super::Scale) or an [`Extent`].
///
/// A shape will do, such as `(Const::<7>, Dyn(5))`, and so will `[Scale::<2>; 2]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple or array of one to three new sizes",
    note = "write one per axis: `(Const::<7>, Dyn(5))` or `[Scale::<2>; 2]`"
)]
pub trait Extents: PerAxis {
    #[doc(hidden)]
    const SIZES: &'static [Option<usize>];

    /// The new sizes as values.
    fn extents(self) -> impl AsRef<[Extent]>;
}

/// A [`Margin`](super::Margin) or a pair of `isize` for each of a tensor's last one to six axes.
///
/// They are in the order of the axes, whereas PyTorch's list begins with the last.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple or array of margins",
    note = "write one per axis: `(Margin::<1>, Margin::<0, 2>)` or `[Margin::<1>; 2]`"
)]
pub trait Margins: PerAxis + Default {
    /// The amounts before and after each axis.
    fn amounts(self) -> impl AsRef<[(isize, isize)]>;
}

macro_rules! each_axis {
    ($($each:ident)*) => {$(
        /// Applies each rule of `Rules` to its dim of this shape.
        pub trait $each<Rules> {
            type Out: Shape;
        }
    )*};
}
each_axis!(SlideEach ResizeEach LengthenEach);

macro_rules! forms {
    ($count:literal: $($dim:ident $rule:ident),*) => {
        forms!(@ $count [$($rule),*] ($($rule,)*): $($rule $dim),*);
        forms!(@array $count $(R $dim),*);
        forms!(@each SlideEach Slide $($dim $rule),*);
        forms!(@each ResizeEach Resize $($dim $rule),*);
        forms!(@each LengthenEach Lengthen $($dim $rule),*);
    };
    (@array $count:literal $($_rule:ident $dim:ident),*) => {
        forms!(@ $count [R] [R; $count]: $($_rule $dim),*);
    };
    (@each $each:ident $one:ident $($dim:ident $rule:ident),*) => {
        impl<$($rule, $dim: Dim + $one<$rule>),*> $each<($($rule,)*)> for ($($dim,)*) {
            type Out = ($(<$dim as $one<$rule>>::Out,)*);
        }
    };
    (@ $count:literal [$($generic:ident),*] $form:ty: $($rule:ident $value:ident),*) => {
        impl<$($generic: Copy + Debug + Send + Sync + 'static),*> PerAxis for $form {
            type Count = Const<$count>;
            type Tuple = ($($rule,)*);
        }

        #[allow(non_snake_case, reason = "the values are named like types")]
        impl<$($generic: OneMargin),*> Margins for $form {
            fn amounts(self) -> impl AsRef<[(isize, isize)]> {
                let ($($value,)*): ($($rule,)*) = self.into();
                [$($value.amounts()),*]
            }
        }
    };
}
for_each_rank!(forms);

macro_rules! spatial_forms {
    ($([$($generic:ident),*] $form:ty: $($rule:ident $value:ident),*;)*) => {$(
        impl<$($generic: OneWindow),*> Windows for $form {
            const SIZES: &'static [WindowSizes] = &[$($rule::SIZES),*];
            type Kernel = ($($rule::Kernel,)*);
            type Weight<A: StaticDim, B: StaticDim> = (A, B, $($rule::Kernel),*);
        }

        impl<$($generic: ForConv),*> ForConv for $form {}
        impl<$($generic: ForPool),*> ForPool for $form {}
        impl<$($generic: ForTransposed),*> ForTransposed for $form {}

        impl<$($generic: OneExtent),*> Extents for $form {
            const SIZES: &'static [Option<usize>] = &[$($rule::SIZE),*];

            fn extents(self) -> impl AsRef<[Extent]> {
                let ($($value,)*): ($($rule,)*) = self.into();
                [$($value.extent()),*]
            }
        }
    )*};
}

spatial_forms! {
    [X] (X,): X x;
    [Y, X] (Y, X): Y y, X x;
    [Z, Y, X] (Z, Y, X): Z z, Y y, X x;
    [R] [R; 1]: R x;
    [R] [R; 2]: R y, R x;
    [R] [R; 3]: R z, R y, R x;
}
