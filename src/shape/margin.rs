//! Padding an axis, or cropping it.

use core::fmt::Debug;
use core::ops::Add;

use typenum::{Sum, U1};

use super::formula::{Balance, Centring, Pace, evaluation, refusal};
use super::number::{No, Of, ToNumber, Yes};
use super::{Const, Dim, Dyn};

/// What `pad` adds before an axis and after it. A negative amount crops.
///
/// The compiler knows every amount to ±512, and beyond that each power of two times 1, 3, 5 or 7,
/// to ±1,048,576. For others, give a pair of `isize` as a value: the size is then [`Dyn`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Margin<const BEFORE: isize, const AFTER: isize = BEFORE>;

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a margin",
    note = "give one for each axis, as in `[Margin::<1, 2>]` or `[(1, 2)]`"
)]
pub trait OneMargin: Copy + Debug + Default + Send + Sync + 'static {
    fn amounts(self) -> (isize, isize);
}
impl<const BEFORE: isize, const AFTER: isize> OneMargin for Margin<BEFORE, AFTER> {
    fn amounts(self) -> (isize, isize) {
        (BEFORE, AFTER)
    }
}
impl OneMargin for (isize, isize) {
    fn amounts(self) -> Self {
        self
    }
}

/// A dim that can be padded by `M`. Margins that add up to 0 need no bound.
pub trait Lengthen<M>: Dim {
    /// The size with the margins.
    type Out: Dim;
}

/// The size of the axis `In` with the margins `M`.
pub type Lengthened<In, M> = <In as Lengthen<M>>::Out;

impl<In: Dim> Lengthen<(isize, isize)> for In {
    type Out = Dyn;
}
impl<In: Dim, Case, const BEFORE: isize, const AFTER: isize> Lengthen<Margin<BEFORE, AFTER>> for In
where
    Margin<BEFORE, AFTER>: Centring<IsCentred = Case>,
    Case: MarginCase<In, Margin<BEFORE, AFTER>>,
{
    type Out = Case::Out;
}

pub trait MarginCase<In, M> {
    type Out: Dim;
}
impl<In: Dim, M> MarginCase<In, M> for Yes {
    type Out = In;
}
impl<In: Dim, M> MarginCase<In, M> for No
where
    (In::IsNumber,): Lengthens<In, M>,
{
    type Out = <(In::IsNumber,) as Lengthens<In, M>>::Out;
}

#[derive(Debug)]
pub struct Amount<const N: isize>;

/// An amount as a pair of `Const`s: what it adds, and what it takes away.
#[diagnostic::on_unimplemented(
    message = "the compiler cannot do arithmetic on the margin `{Self}`",
    note = "give `pad` a pair of `isize` instead, and `.fit()` the result"
)]
pub trait Signed {
    type Parts;
}
shapewise_macros::amount_table!();

impl<
    const BEFORE: isize,
    const AFTER: isize,
    const A: usize,
    const B: usize,
    const C: usize,
    const D: usize,
> Balance for Margin<BEFORE, AFTER>
where
    Amount<BEFORE>: Signed<Parts = (Const<A>, Const<B>)>,
    Amount<AFTER>: Signed<Parts = (Const<C>, Const<D>)>,
    Const<A>: ToNumber<Number: Add<Of<C>>>,
    Const<B>: ToNumber<Number: Add<Of<D>>>,
    Const<C>: ToNumber,
    Const<D>: ToNumber,
{
    type Gain = Sum<Of<A>, Of<C>>;
    type Loss = Sum<Of<B>, Of<D>>;
}
impl<const BEFORE: isize, const AFTER: isize> Pace for Margin<BEFORE, AFTER> {
    type Factor = U1;
    type Divisor = U1;
}

evaluation!(Lengthens:
    "this padding changes the generic size `{In}`, which needs a bound",
    "add `{In}: Lengthen<{R}>`"
);
refusal!(MarginLeavesOutput<BEFORE, AFTER> for Margin<BEFORE, AFTER>; isize:
    "margins of {BEFORE} and {AFTER} leave nothing of an axis of size {N}"
);
