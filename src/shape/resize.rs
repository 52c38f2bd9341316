//! Giving an axis a new size, outright or by a factor.

use core::fmt::Debug;

use typenum::U1;

use super::formula::{Balance, Pace, ValidDivisor, evaluation, refusal};
use super::number::{ClassOf, HasClass, No, Of, One, Several, ToNumber, Yes, Zero};
use super::{Const, Dim, Dyn};

/// The size that an axis has, times `N / D`, rounded down. `Scale<1>` keeps it, with no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "scale_factor", alias = "output_ratio")]
pub struct Scale<const N: usize, const D: usize = 1>;

/// The new size of an axis, as a run-time value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Extent {
    /// This size.
    Size(usize),
    /// The size that it has times this, rounded down.
    Factor(f64),
    /// The size that it has times the first, over the second, rounded down: a [`Scale`].
    Ratio(usize, usize),
}

impl Default for Extent {
    /// The size that the axis has.
    fn default() -> Self {
        Self::Ratio(1, 1)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a new size for an axis",
    note = "use a dim such as `Const::<7>` or `Dyn(7)`, or a factor such as `Scale::<2>`"
)]
pub trait OneExtent: Copy + Debug + Send + Sync + 'static {
    /// The size, if it is given outright and is static.
    const SIZE: Option<usize> = None;
    /// `(D,)` if the size is the dim `D`, and else a scale.
    type Kind;
    fn extent(self) -> Extent;
}
#[diagnostic::do_not_recommend]
impl<T: Dim> OneExtent for T {
    const SIZE: Option<usize> = <T as Dim>::SIZE;
    type Kind = (T,);
    fn extent(self) -> Extent {
        Extent::Size(self.size())
    }
}
impl<const N: usize, const D: usize> OneExtent for Scale<N, D> {
    type Kind = Self;
    fn extent(self) -> Extent {
        Extent::Ratio(N, D)
    }
}
impl OneExtent for Extent {
    type Kind = (Dyn,);
    fn extent(self) -> Extent {
        self
    }
}

/// A dim that can be given the new size `T`: another dim, a [`Scale`] or an [`Extent`].
///
/// Only a scale needs this as a bound in generic code.
pub trait Resize<T>: Dim {
    /// The new size.
    type Out: Dim;
}

/// The size of the axis `In` when it is resized to `T`.
pub type Resized<In, T> = <In as Resize<T>>::Out;

// One impl, so that rustc reports why it does not apply.
impl<In: Dim, T: OneExtent<Kind: ResizeCase<In>>> Resize<T> for In {
    type Out = <T::Kind as ResizeCase<In>>::Out;
}

pub trait ResizeCase<In> {
    type Out: Dim;
}
impl<In, T: Dim> ResizeCase<In> for (T,) {
    type Out = T;
}
impl<In, Case, const N: usize, const D: usize> ResizeCase<In> for Scale<N, D>
where
    Const<N>: HasClass,
    Const<D>: HasClass<Class: ValidDivisor<D, Checked<(ClassOf<N>, ClassOf<D>)> = Case>>,
    Case: ScaleCase<In, Self>,
{
    type Out = Case::Out;
}

pub trait ScaleCase<In, R> {
    type Out: Dim;
}
impl<In: Dim, R> ScaleCase<In, R> for (One, One) {
    type Out = In;
}

macro_rules! computed {
    ($([$($generics:ident)?] $case:ty;)*) => {$(
        impl<In: Dim, R, $($generics)?> ScaleCase<In, R> for $case
        where
            (In::IsNumber,): Scales<In, R>,
        {
            type Out = <(In::IsNumber,) as Scales<In, R>>::Out;
        }
    )*};
}

computed! {
    [Any] (Zero, Any);
    [Any] (Several, Any);
    [] (One, Several);
}

impl<const N: usize, const D: usize> Balance for Scale<N, D>
where
    Const<D>: ToNumber,
{
    type Gain = U1;
    type Loss = Of<D>;
}
impl<const N: usize, const D: usize> Pace for Scale<N, D>
where
    Const<N>: ToNumber,
    Const<D>: ToNumber,
{
    type Factor = Of<N>;
    type Divisor = Of<D>;
}

evaluation!(Scales:
    "this layer scales the generic size `{In}`, which needs a bound",
    "add `{In}: Resize<{R}>`"
);
refusal!(ScaleLeavesOutput<M, D> for Scale<M, D>; usize:
    "a scale of {M} over {D} leaves nothing of an input of size {N}"
);
